-- Decide about a claim whose worker is gone. ARGV: lease, token, and the cause:
--   'crash' and 'host_lost' count against the job's crash limit, 'interrupt' does not, and 'final' forbids another run.
-- Returns 'requeued', 'settled' (nothing left to do), 'failed', or 'framework_failed' if only the framework has recorded
-- the failure. After the last two the claim stays, for the caller to add to the failed list.
writes()
local claim = owned(ARGV[3], ARGV[4])
if not claim then return 'settled' end
local key = P .. 'claim:' .. claim.token

local function fail()
  call('HSET', key, 'crash_limit', 0) -- so that the verdict stands if this host dies before recording it
  return 'failed'
end

-- Count a crash, and remember it for `seconds`. True if it reaches the limit.
local function reaches(limit, id, seconds)
  if ARGV[5] == 'interrupt' then return false end
  local crashes = P .. 'crashes:' .. id
  local reached = call('INCR', crashes) >= limit
  if reached then call('DEL', crashes) else call('EXPIRE', crashes, seconds) end
  return reached
end

if claim.started then
  if not framework.unsettled(claim) then
    if framework.is_failed(claim.id) and call('EXISTS', P .. 'failed:job:' .. claim.id) == 0 then return 'framework_failed' end
    close(claim)
    return 'settled'
  end
  local limit = tonumber(call('HGET', key, 'crash_limit'))
  local own_crash = ARGV[5] == 'crash' and call('HGET', key, 'host_lost_only') == '1'
  if ARGV[5] == 'final' or limit == 0 or own_crash or reaches(limit, claim.id, 7 * 86400) then return fail() end
elseif call('HGET', key, 'crash_limit') == '0' or reaches(10, redis.sha1hex(item_of(claim)), 86400) then
  -- It has not started, so it is safe to run. But a job that kills or hangs whoever loads it must not loop for ever.
  return fail()
end
requeue(framework.front, claim)
return 'requeued'
