-- Remove a failed job, here and from the framework. ARGV: id, and 'entry' to leave the framework's job alone.
local found = call('HMGET', P .. 'failed:job:' .. ARGV[3], 'record', 'item')
if not found[1] then return 0 end
writes()
if ARGV[4] ~= 'entry' then framework.discard(cjson.decode(found[1]).queue, found[2], true) end
forget(ARGV[3])
return 1
