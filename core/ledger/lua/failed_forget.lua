-- Remove a failed job, here and from the framework. ARGV: id.
local key = F .. 'job:' .. ARGV[3]
local record = call('HGET', key, 'record')
if not record then return 0 end
writes()
if framework.record_key then
  framework.discard(cjson.decode(record).queue, call('HGET', key, 'item'), true)
end
forget(ARGV[3])
return 1
