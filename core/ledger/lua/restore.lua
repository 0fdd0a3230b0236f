-- Write a claim again after Redis has lost its data. Its job may have started, so it is never run a second time.
-- ARGV: lease, its length, token, queue, list, item, job id, job name, pid, and '1' if the loss is known already.
-- Returns 1 if it was written.
writes()
local lease, token, queue = ARGV[3], ARGV[5], ARGV[6]
local claim, why = owned(lease, token)
local lost = ARGV[12] == '1' or call('HEXISTS', P .. 'lease_lengths', lease) == 0
if claim or why == 'taken' or not lost then return 0 end
open(lease, token, queue, ARGV[7], ARGV[8])
call('HSET', P .. 'claim:' .. token, 'started', NOW, 'id', ARGV[9], 'name', ARGV[10], 'pid', ARGV[11],
  'crash_limit', 0, 'tags', '[]')
keep_lease(lease, ARGV[4])
return 1
