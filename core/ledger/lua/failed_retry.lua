-- Move a failed job to the back of its queue. ARGV: id, the element to push.
local found = call('HMGET', F .. 'job:' .. ARGV[3], 'record', 'list', 'data')
if not found[1] then return 0 end
writes()
call('LLEN', found[2]) -- a key of another type must stop this before anything has changed
local record = cjson.decode(found[1])
local ready = framework.retry(record.queue, ARGV[4], cmsgpack.unpack(found[3]), record.attempts)
if ready then framework.send(found[2], ARGV[4]) end
forget(ARGV[3])
return ready and 1 or 0
