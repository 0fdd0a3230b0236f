-- Check that a running job is still ours before its result is written.
-- ARGV: lease, its length, token, and '1' if the job must not be run again from here on.
writes()
local claim, why = owned(ARGV[3], ARGV[5])
if not claim then return why end
keep_lease(claim.lease, ARGV[4])
if ARGV[6] == '1' then call('HSET', P .. 'claim:' .. claim.token, 'crash_limit', 0) end
return 'ok'
