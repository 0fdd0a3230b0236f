-- Remove a failed job, here and from the framework. ARGV: id, and 'entry' to leave the framework's job alone.
local key = F .. 'job:' .. ARGV[3]
local record = call('HGET', key, 'record')
if not record then return 0 end
writes()
if ARGV[4] ~= 'entry' and framework.record_key then
  framework.discard(cjson.decode(record).queue, call('HGET', key, 'item'), true)
end
forget(ARGV[3])
return 1
