-- Decide about a claim whose worker is gone. ARGV: lease, token, and the cause:
--   'crash' and 'host_lost' count against the job's crash limit, 'interrupt' does not, and 'final' forbids another run.
-- Returns 'requeued', 'settled' (nothing left to do), 'failed', or 'unlisted' if only the framework has recorded
-- the failure. After the last two the claim stays, for the caller to add to the failed list.
writes()
local claim = owned(ARGV[3], ARGV[4])
if not claim then return 'settled' end
local key = P .. 'claim:' .. claim.token
if claim.started then
  if not framework.unsettled(claim) then
    if framework.is_failed(claim.id) and call('EXISTS', P .. 'failed:job:' .. claim.id) == 0 then return 'unlisted' end
    close(claim)
    return 'settled'
  end
  local crashes = P .. 'crashes:' .. claim.id
  local limit = tonumber(call('HGET', key, 'crash_limit'))
  local own_crash = ARGV[5] == 'crash' and call('HGET', key, 'host_lost_only') == '1'
  if ARGV[5] == 'final' or limit == 0 or own_crash then
    call('HSET', key, 'crash_limit', 0) -- so that the verdict stands if this host dies before recording it
    return 'failed'
  end
  if ARGV[5] ~= 'interrupt' then
    if call('INCR', crashes) >= limit then
      call('DEL', crashes)
      call('HSET', key, 'crash_limit', 0)
      return 'failed'
    end
    call('EXPIRE', crashes, 7 * 86400)
  end
elseif call('HGET', key, 'crash_limit') == '0' then
  return 'failed'
elseif ARGV[5] ~= 'interrupt' then
  -- It has not started, so it is safe to run. But a job that kills or hangs whoever loads it must not loop for ever.
  local crashes = P .. 'crashes:' .. redis.sha1hex(item_of(claim))
  if call('INCR', crashes) >= 10 then
    call('DEL', crashes)
    call('HSET', key, 'crash_limit', 0)
    return 'failed'
  end
  call('EXPIRE', crashes, 86400)
end
requeue(framework.front, claim)
return 'requeued'
