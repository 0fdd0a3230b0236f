-- Follows shared.lua in the scripts about failed jobs.
--   failed:job:ID         hash: record (JSON), traceback, list, item, data, indexes
--   failed:all            sorted set: id -> time
--   failed:by:FIELD:VALUE the same, for one queue, job, reason, exception or tag
--   failed:expiring       the same, without jobs in doubt, which only a person may remove
--   failed:exceptions     sorted set: exception -> count
local function forget(id)
  local key = P .. 'failed:job:' .. id
  local found = call('HMGET', key, 'indexes', 'record')
  if not found[1] then
    call('ZREM', P .. 'failed:expiring', id)
    return false
  end
  for _, index in ipairs(cjson.decode(found[1])) do call('ZREM', P .. 'failed:' .. index, id) end
  local exception = cjson.decode(found[2]).exception
  if tonumber(call('ZINCRBY', P .. 'failed:exceptions', -1, exception)) <= 0 then
    call('ZREM', P .. 'failed:exceptions', exception)
  end
  call('UNLINK', key)
  return true
end

local function trim(retention, most)
  local key = P .. 'failed:expiring'
  local surplus = math.max(call('ZCARD', key) - most, call('ZCOUNT', key, '-inf', stamp(now - retention)))
  if surplus <= 0 then return 0 end
  for _, id in ipairs(call('ZRANGE', key, 0, math.min(surplus, 100) - 1)) do forget(id) end
  return surplus
end
