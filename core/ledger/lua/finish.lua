-- End a claim whose job needs nothing more from us. In the same step it can write the job's result, and claim the
-- worker's next job, which saves a busy worker the trip through its pool.
-- ARGV: lease, token; the next claim's token or '', where to look as JSON [[queue, [lists]]], and a NextClaimPlan's
-- `start`; then optionally a key that must not exist, and the commands to run, each as its word count and its words.
-- Replies: ownership ('unwritten' if there were commands and they were not run), now, and the next claim if any.
if ARGV[8] then writes() end -- otherwise its first write frees memory
local lease, next_token = ARGV[3], ARGV[5]

local function answer(ownership, next_claim) return reply({ownership = ownership, now = NOW, claim = next_claim}) end

-- Does what start.lua would, for a job that looks like a recent one. The worker checks that, and may start it again.
function on_open(claim, item, data, record)
  if ARGV[7] == '' then return end
  local names, crash_limit, host_lost_only, pid, worker, lease_length = unpack(cjson.decode(ARGV[7]))
  local id, name
  for _, each in ipairs(names) do
    if not id then id, name = framework.id_if_named(each, item, data), each end
  end
  if not id or call('ZSCORE', P .. 'revoked', id) then return end
  if framework.one_job_per_id and call('EXISTS', P .. 'failed:job:' .. id) == 1 then return end
  claim.id, claim.name = id, name
  framework.started(claim, worker, lease_length, true)
  call('HINCRBY', P .. 'started', claim.queue, 1)
  for _, part in ipairs({'started', NOW, 'id', id, 'name', name, 'crash_limit', crash_limit, 'guarded', '',
    'pid', pid, 'tags', '[]', 'worker', worker, 'host_lost_only', host_lost_only and '1' or ''}) do
    record[#record + 1] = part
  end
end

local function claim_next()
  for _, offer in ipairs(cjson.decode(ARGV[6])) do
    local queue, any = offer[1], has_lines(unpack(offer))
    -- Due holds come first, and are the pool's to hand out.
    if any and call('ZCOUNT', P .. 'due:' .. queue, '-inf', NOW) > 0 then return nil end
    for _, list in ipairs(offer[2]) do
      local claim, found
      if any then claim, found = open_held(lease, next_token, queue, P .. 'turns:' .. list, math.huge) end
      local item = not found and pop(queue, list)
      if found or item then return item and open(lease, next_token, queue, list, item) or claim end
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
