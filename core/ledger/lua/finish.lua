-- End a claim whose job needs nothing more from us. In the same step it can write the job's result, and claim the
-- worker's next job, which saves a busy worker the trip through its pool.
-- ARGV: lease, token, the lease's length; the next claim's token or '', and where to look as JSON [[queue, [lists]]];
-- then optionally a key that must not exist, and the commands to run, each as its word count and its words.
-- Replies: ownership ('unwritten' if there were commands and they were not run), now, and the next claim if any.
writes()
local lease, next_token = ARGV[3], ARGV[6]

local function answer(ownership, next_claim) return reply({ownership = ownership, now = stamp(now), claim = next_claim}) end

local function claim_next()
  for _, offer in ipairs(cjson.decode(ARGV[7])) do
    local queue, any = offer[1], has_lines(unpack(offer))
    -- Due holds come first, and are the pool's to hand out.
    if any and call('ZCOUNT', P .. 'due:' .. queue, '-inf', stamp(now)) > 0 then return nil end
    for _, list in ipairs(offer[2]) do
      local claim, found
      if any then claim, found = open_held(lease, next_token, queue, P .. 'turns:' .. list, math.huge) end
      local item = not found and pop(queue, list)
      if found or item then
        keep_lease(lease, ARGV[5])
        return item and open(lease, next_token, queue, list, item) or claim
      end
    end
  end
end

local claim, why = owned(lease, ARGV[4])
if why == 'taken' then return answer(why) end
if ARGV[8] and (not claim or call('EXISTS', ARGV[8]) == 1) then return answer('unwritten') end
if not claim then
  -- This is a repeat of a call whose reply was lost.
  local made = next_token ~= '' and owned(lease, next_token) or nil
  return answer(why, made and with_job(made, item_of(made)))
end

local at = 9
while ARGV[at] do
  call(unpack(ARGV, at + 1, at + ARGV[at]))
  at = at + 1 + ARGV[at]
end
close(claim)
if next_token == '' or framework.suspended() then return answer('ok') end
return answer('ok', claim_next())
