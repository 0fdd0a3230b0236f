-- The first part of every guard script. ARGV[1] is the key prefix and ARGV[2] the channel on which
-- gates are announced; a script's own arguments follow.
--
-- Keys, after the prefix P:
--   key:KEY          hash: state (running, done or doubt), token, id, ttl, on_doubt, fingerprint, result, presumed,
--                    evicted
--   holders:GATE     set of the tokens that hold a lock or a downstream's permits
--   starts:GATE      sorted set: token -> when it started, within a rate's window
--   limits:NAME      sorted set: a downstream's limits as JSON, as some worker's config has them -> until when
--   grant:TOKEN      what one attempt holds, as JSON
--   receipt:TOKEN    how to list its job, if it has no claim in a ledger
--   orphans:PLACE    hash: token -> the key in doubt or '', for receipts whose owner went silent
--   places           set of the places that have orphans
--   places_cursor    how far the search for those of an earlier release has got
--   steps:TOKEN      set of the tokens of the steps that an attempt is in
--   owned:OWNER      set of the tokens that an owner keeps alive
--   owners           sorted set: owner -> when its silence becomes too long
--   patience         hash: owner -> how long it may be silent
--   contact          hash: last, since. Redis has been in use without a break from `since` to `last`.
--   waited:ID        hash: gate, since, for a job that was told to wait
--   budget:...       see budget.lua
--   results:...      see results.lua
local P, CHANNEL = ARGV[1], ARGV[2]
local call = redis.call
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6
-- For what only its holder or a person should end: long enough for both, yet nothing is left for ever.
local KEEP = 90 * 86400

local function stamp(seconds) return string.format('%.6f', seconds) end

local function millis(seconds) return string.format('%d', math.min(math.ceil(seconds * 1000), 1e14)) end

local function hash(key)
  local flat, found = call('HGETALL', key), {}
  for i = 1, #flat, 2 do found[flat[i]] = flat[i + 1] end
  return found
end

-- A full Redis refuses a script only until its first write. Work that was done must still be recorded.
local function writes() call('DEL', P) end

-- Tell the gatekeepers that a gate may have room, or with no gate that a job is about to be held.
-- An ACL may forbid channels; they then find out by their own slow look.
local function announce(gate) redis.pcall('PUBLISH', CHANNEL, gate or '') end

-- How many jobs a lock or a downstream has room for, and the seconds until its rate makes more.
local function limit_room(limit)
  local room, opens_in = math.huge, nil
  if limit.concurrency then room = limit.concurrency - call('SCARD', P .. 'holders:' .. limit.gate) end
  if limit.starts then
    local starts = P .. 'starts:' .. limit.gate
    call('ZREMRANGEBYSCORE', starts, '-inf', stamp(now - limit.window))
    local left = limit.starts - call('ZCARD', starts)
    if left <= room then
      room = left
      opens_in = (call('ZRANGE', starts, 0, 0, 'WITHSCORES')[2] or now) + limit.window - now
    end
  end
  return math.max(room, 0), opens_in
end
