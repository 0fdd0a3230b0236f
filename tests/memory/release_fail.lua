-- How the first release lists and removes a failed job. ARGV: the ledger's prefix, then an id to remove, or
-- the record, list, item and the key of RQ's hash or ''.
local F = ARGV[1] .. 'failed:'
if not ARGV[3] then
  local key = F .. 'job:' .. ARGV[2]
  for _, index in ipairs(cjson.decode(redis.call('HGET', key, 'indexes'))) do redis.call('ZREM', F .. index, ARGV[2]) end
  return redis.call('UNLINK', key)
end
local record, clock = cjson.decode(ARGV[2]), redis.call('TIME')
local at, indexes = string.format('%d.%06d', clock[1], clock[2]), {'all'}
for _, name in ipairs({'queue', 'job', 'reason', 'exception'}) do
  indexes[#indexes + 1] = 'by:' .. name .. ':' .. record[name]
end
if record.reason ~= 'in_doubt' then indexes[#indexes + 1] = 'expiring' end
redis.call('HSET', F .. 'job:' .. record.id, 'record', ARGV[2], 'traceback', 'old', 'list', ARGV[3], 'item', ARGV[4],
  'data', cmsgpack.pack(redis.call('HGETALL', ARGV[5])), 'indexes', cjson.encode(indexes), 'at', at)
for _, index in ipairs(indexes) do redis.call('ZADD', F .. index, at, record.id) end
redis.call('ZINCRBY', F .. 'exceptions', 1, record.exception)
