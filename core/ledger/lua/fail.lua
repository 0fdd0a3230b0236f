-- List a job as failed, and end its claim if it has one.
-- ARGV: lease, token, the record as JSON, traceback, list, item, its indexes as JSON, retention, most jobs kept.
writes()
local record, item = cjson.decode(ARGV[5]), ARGV[8]
if ARGV[4] ~= '' then
  local claim, why = owned(ARGV[3], ARGV[4])
  if why == 'taken' then return why end
  if claim then close(claim) end
end
local id = record.id
local other = call('HGET', P .. 'failed:job:' .. id, 'item')
if other and other ~= item then id = id .. '#' .. redis.sha1hex(item):sub(1, 8) end
forget(id)
framework.failed(record.queue, item)
call('HSET', P .. 'failed:job:' .. id, 'record', ARGV[5], 'traceback', ARGV[6], 'list', ARGV[7], 'item', item,
  'data', cmsgpack.pack(framework.load(item) or {}), 'indexes', ARGV[9], 'at', stamp(now))
for _, index in ipairs(cjson.decode(ARGV[9])) do call('ZADD', P .. 'failed:' .. index, stamp(now), id) end
call('ZINCRBY', P .. 'failed:exceptions', 1, record.exception)
trim(tonumber(ARGV[10]), tonumber(ARGV[11]))
return 'ok'
