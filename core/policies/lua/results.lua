-- The results that are kept for duplicates, within a bound in bytes. Past it the oldest result goes, and never its key.
--   results:age      sorted set: "BYTES TOKEN KEY" -> when it was stored
--   results:expiry   the same -> when its key expires
--   results:totals   hash: bytes, evicted
local SMALL_RESULT = 1024 -- up to here a result is part of its key: indexing it would cost about as much

local function most_result_bytes()
  local info = redis.pcall('INFO', 'memory')
  local maxmemory = type(info) == 'string' and tonumber(info:match('\nmaxmemory:(%d+)')) or 0
  return math.min(256 * 2 ^ 20, maxmemory > 0 and maxmemory / 10 or math.huge)
end

-- Returns the bytes that are left.
local function drop_result(entry)
  local size, token, key = entry:match('^(%d+) (%S+) (.*)$')
  key = P .. 'key:' .. key
  if call('HGET', key, 'token') == token and call('HDEL', key, 'result') == 1 then
    call('HSET', key, 'evicted', 1)
    call('HINCRBY', P .. 'results:totals', 'evicted', 1)
  end
  call('ZREM', P .. 'results:age', entry)
  call('ZREM', P .. 'results:expiry', entry)
  return call('HINCRBY', P .. 'results:totals', 'bytes', -size)
end

local function keep_result(grant, result)
  call('HSET', P .. 'key:' .. grant.key, 'result', result)
  if #result <= SMALL_RESULT then return end
  local age, expiry, totals = P .. 'results:age', P .. 'results:expiry', P .. 'results:totals'
  for _, entry in ipairs(call('ZRANGEBYSCORE', expiry, '-inf', stamp(now - 0.01), 'LIMIT', 0, 50)) do drop_result(entry) end
  if call('EXISTS', age) == 0 then call('HDEL', totals, 'bytes') end

  -- The allocator rounds up by as much as a quarter.
  local size, most = math.ceil(#result * 1.25) + 2 * (150 + #grant.key), most_result_bytes()
  local entry = size .. ' ' .. grant.token .. ' ' .. grant.key
  call('ZADD', expiry, stamp(now + grant.ttl), entry)
  local bytes = call('HINCRBY', totals, 'bytes', size * call('ZADD', age, stamp(now), entry))
  if size > most then bytes = drop_result(entry) end
  for _ = 1, 1000 do
    local oldest = bytes > most and call('ZRANGE', age, 0, 0)[1]
    if not oldest then break end
    bytes = drop_result(oldest)
  end
  for _, key in ipairs({age, expiry, totals}) do
    if call('TTL', key) < grant.ttl + 86400 then call('PEXPIRE', key, millis(grant.ttl + 86400)) end
  end
end
