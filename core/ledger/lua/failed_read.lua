-- A failed job's traceback, element and the framework's data as they were. ARGV: id.
local found = call('HMGET', P .. 'failed:job:' .. ARGV[3], 'traceback', 'item', 'data')
return found[2] and {found[1], found[2], cmsgpack.unpack(found[3])}
