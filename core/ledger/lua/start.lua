-- A worker is about to run a job. From here on, running it again could repeat its effects.
-- ARGV: lease, its length, token, job id, job name, crash limit, guarded ('1' or ''), pid, worker name, tags,
-- and '1' if only the loss of its host lets it run again.
writes()
local claim, why = owned(ARGV[3], ARGV[5])
if not claim then return why end
claim.id = ARGV[6]
if call('ZSCORE', P .. 'revoked', claim.id) then return 'revoked' end
if not framework.started(claim, ARGV[11], tonumber(ARGV[4])) then
  close(claim)
  return 'missing'
end
keep_lease(claim.lease, ARGV[4])
if not claim.started then call('HINCRBY', P .. 'started', claim.queue, 1) end
call('HSET', P .. 'claim:' .. claim.token, 'started', NOW, 'id', claim.id, 'name', ARGV[7],
  'crash_limit', ARGV[8], 'guarded', ARGV[9], 'pid', ARGV[10], 'tags', ARGV[12], 'worker', ARGV[11],
  'host_lost_only', ARGV[13])
-- The framework's own tools have requeued a job that is in the failed list.
if framework.one_job_per_id and call('EXISTS', P .. 'failed:job:' .. claim.id) == 1 then forget(claim.id) end
return 'ok'
