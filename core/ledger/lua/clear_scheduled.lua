-- Drop a batch of the jobs that the framework itself keeps for later. ARGV: queue, how many.
-- Returns how many there were.
local key = framework.scheduled(ARGV[3])
if not key then return 0 end
local total = call('ZCARD', key)
local found = ARGV[4] ~= '0' and call('ZPOPMIN', key, ARGV[4]) or {}
for i = 1, #found, 2 do framework.discard(ARGV[3], found[i]) end
return total
