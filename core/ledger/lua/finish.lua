-- End a claim whose job needs nothing more from us. In the same step it can write the job's result, and claim the
-- worker's next job, which saves a busy worker the trip through its pool.
-- ARGV: lease, token, the lease's length; the next claim's token or '', and where to look as JSON [[queue, [lists]]];
-- then optionally a key that must not exist, and the commands to run, each as its word count and its words.
-- Returns the standing ('unwritten' if there were commands and they were not run), then the next claim if any.
writes()
local lease, next_token = ARGV[3], ARGV[6]

local function next_claim(standing)
  local found = call('HMGET', P .. 'claim:' .. next_token, 'queue', 'list', 'item')
  return {standing, stamp(now), found[1], found[2], found[3], packed(framework.load(found[3]) or {})}
end

local claim, why = owned(lease, ARGV[4])
if why == 'taken' then return {why} end
if ARGV[8] and (not claim or call('EXISTS', ARGV[8]) == 1) then return {'unwritten'} end
-- This is a repeat of a call whose reply was lost.
if not claim then return next_token ~= '' and owned(lease, next_token) and next_claim(why) or {why} end

local at = 9
while ARGV[at] do
  call(unpack(ARGV, at + 1, at + ARGV[at]))
  at = at + 1 + ARGV[at]
end
close(claim)
if next_token == '' or framework.suspended() then return {'ok'} end

for _, offer in ipairs(cjson.decode(ARGV[7])) do
  local queue = offer[1]
  -- Due holds come first, and are the pool's to hand out.
  if call('ZCOUNT', P .. 'due:' .. queue, '-inf', stamp(now)) > 0 then break end
  for _, list in ipairs(offer[2]) do
    local item = call(framework.pop, list)
    if item then
      call('HINCRBY', P .. 'pulled', queue, 1)
      local data = framework.load(item)
      if not data then return {'ok'} end
      open(lease, next_token, queue, list, item)
      keep_lease(lease, ARGV[5])
      return {'ok', stamp(now), queue, list, item, packed(data)}
    end
  end
end
return {'ok'}
