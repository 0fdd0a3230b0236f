-- Take jobs and record their owner, in one step.
-- ARGV: lease, its length, a prefix for tokens, how many jobs in all, and the offers as JSON:
--   [[queue, how many, whether slow jobs in the lane may be taken, [lists]], ...]
-- Returns the time, the seconds until it is worth asking again (false if unknown), and the claims.
local lease, ttl, tokens, room = ARGV[3], tonumber(ARGV[4]), ARGV[5], tonumber(ARGV[6])
local claims, soonest, skipped, bytes = {}, false, 0, 0
writes()
if framework.suspended() then return {stamp(now), '1', claims} end

local function take(offer, queue, list, item, since, record)
  local data = framework.load(item)
  if not data then
    skipped = skipped + 1
    return
  end
  local token = tokens .. #claims
  open(lease, token, queue, list, item)
  claims[#claims + 1] = {token, queue, list, item, packed(data), since or '', record and record.gate or '',
    record and record.reason or ''}
  offer[2], room = offer[2] - 1, room - 1
  bytes = bytes + #item + #claims[#claims][5]
end

-- Neither a list full of expired jobs nor one of large messages may block Redis, or outlast the caller's timeout.
local function spent() return skipped >= 200 or bytes >= 1e6 end
local function wants(offer) return room > 0 and offer[2] > 0 and not spent() end

-- Returns the score of the first hold that is not due.
local function take_holds(offer, line, limit)
  while wants(offer) do
    local first = call('ZRANGE', line, 0, 0, 'WITHSCORES')
    if not first[1] then return nil end
    if tonumber(first[2]) > limit then return tonumber(first[2]) end
    local record = unhold(first[1])
    if record then
      take(offer, record.queue, record.list, record.item, first[2], record)
    else
      call('ZREM', line, first[1])
    end
  end
end

for _, offer in ipairs(cjson.decode(ARGV[7])) do
  local queue = offer[1]
  local due = take_holds(offer, P .. 'due:' .. queue, now)
  if due then soonest = math.min(soonest or math.huge, due - now) end
  for _, list in ipairs(offer[4]) do
    if offer[3] then take_holds(offer, P .. 'lane:' .. list, math.huge) end
    while wants(offer) do
      local item = call(framework.pop, list)
      if not item then break end
      call('HINCRBY', P .. 'pulled', queue, 1)
      take(offer, queue, list, item)
    end
  end
end
if #claims > 0 then keep_lease(lease, ttl) end
if spent() then soonest = 0 end
return {stamp(now), soonest and stamp(soonest), claims}
