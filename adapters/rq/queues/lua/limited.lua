-- Follows the keys' table K. Jobs that RQ's rate limits hold back, outside their queues. Reads only.
-- ARGV: the key prefix, a cursor.
-- Returns JSON [cursor, {key: [[queue, jobs, since], ...]}]. Jobs beyond the first 20 of a limit count with the 20th.
local call, R = redis.call, ARGV[1] .. ':'
local page, limits = call('SSCAN', R .. 'rl-keys', ARGV[2], 'COUNT', 50), {}
for _, name in ipairs(page[2]) do
  local key, rows = R .. 'rl:' .. name .. ':rate_limited', {}
  local found = call('ZRANGE', key, 0, 19, 'WITHSCORES')
  for i = 1, #found, 2 do
    local job = call('HMGET', K.job(found[i]), 'origin', 'status')
    if job[1] and job[2] == 'rate_limited' then rows[#rows + 1] = {job[1], 1, tonumber(found[i + 1])} end
  end
  if #rows > 0 then
    rows[#rows][2] = 1 + call('ZCARD', key) - #found / 2
    limits[redis.sha1hex(name)] = rows
  end
end
return cjson.encode({page[1], limits})
