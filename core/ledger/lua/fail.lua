-- Add a job to the failed list, and end its claim if it has one.
-- ARGV: lease, token, the record as JSON, traceback, list, item, the preview or '', its indexes as JSON,
-- the limits: retention, most jobs, most bytes or '', and the exception with its module or ''.
-- Returns 'taken', 'ok', or 'over' if the list needs more trimming.
writes()
local record, item, indexes = cjson.decode(ARGV[5]), ARGV[8], cjson.decode(ARGV[10])
local retention, most_bytes, awaited = tonumber(ARGV[11]), max_bytes(ARGV[13]), awaits_person(record.reason)
if ARGV[4] ~= '' then
  local claim, why = owned(ARGV[3], ARGV[4])
  if why == 'taken' then return why end
  if claim then close(claim) end
end
local id = record.id
local other = call('HGET', F .. 'job:' .. id, 'item')
if other and other ~= item then id = id .. '#' .. redis.sha1hex(item):sub(1, 8) end
forget(id)
framework.failed(record.queue, item)

local key, refers = F .. 'job:' .. id, framework.record_key and framework.record_key(item)
local ttl = refers and call('PTTL', refers) or -1
if ttl == -2 and not awaited and framework.dropped(record.queue, item) then return 'ok' end
if not awaited then indexes[#indexes + 1] = 'expiring' end
for _, index in ipairs(indexes) do call('ZADD', F .. index, NOW, id) end
if not awaited and ttl >= 0 and ttl / 1000 < retention then
  indexes[#indexes + 1] = 'lapsing'
  call('ZADD', F .. 'lapsing', stamp(now + ttl / 1000), id)
end
call('HSET', key, 'record', ARGV[5], 'traceback', ARGV[6], 'list', ARGV[7], 'item', item,
  'data', cmsgpack.pack({}), 'indexes', cjson.encode(indexes), 'at', NOW)
if refers and ttl ~= -2 then call('HSET', key, 'refers', refers) end
if ARGV[9] ~= '' then call('HSET', key, 'preview', ARGV[9]) end
call('ZINCRBY', F .. 'exceptions', 1, record.exception)
if ARGV[14] ~= '' then
  call('HSET', key, 'class', ARGV[14])
  call('ZADD', F .. 'classes', NOW, ARGV[14])
  call('ZREMRANGEBYRANK', F .. 'classes', 0, -501)
end

-- One that would not fit even alone must not push all the others out first.
local size = measure(id)
if size > 0 and size > most_bytes - total('awaiting_bytes') then evict(id, 'max_mb') end
return trim(retention, tonumber(ARGV[12]), most_bytes) and 'over' or 'ok'
