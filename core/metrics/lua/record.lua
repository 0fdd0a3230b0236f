-- Follows merge.lua and the groups' count.lua. Store one batch from a worker, once however often it is sent.
-- ARGV[2]: the prefix of our keys; [3]: how many seconds ago the batch was closed; [4]: the batch as JSON.
-- Keys, after the prefix:
--   batches             sorted set of the latest batches' ids
--   recorded:CONNECTION sorted set: queue -> when a job of it last ended
--   ended:CONNECTION    hash: queue -> how many attempts have ended
--   recent, tagged:TAG  lists of finished jobs, newest first;  tags is the set of monitored tags
local P, age, batch = ARGV[2], tonumber(ARGV[3]), cjson.decode(ARGV[4])
local function keep(key) call('EXPIRE', key, batch.retention) end

if call('ZADD', P .. 'batches', 'NX', now, batch.id) == 0 then return end
call('ZREMRANGEBYRANK', P .. 'batches', 0, -batch.listed - 1)
call('EXPIRE', P .. 'batches', 3600)

for _, entry in ipairs(batch.entries) do
  entry.ago = entry.ago + age
  merge(entry)
  if entry.queue then
    local recorded, ended = P .. 'recorded:' .. entry.connection, P .. 'ended:' .. entry.connection
    local is_new = call('ZADD', recorded, now, entry.queue) == 1
    call('HINCRBY', ended, entry.queue, entry.cells[''].n)
    local old = call('ZRANGEBYSCORE', recorded, '-inf', now - batch.retention, 'LIMIT', 0, 10)
    if is_new and #old == 0 then old = call('ZRANGE', recorded, 0, -batch.queues - 1) end
    for _, queue in ipairs(old) do
      call('ZREM', recorded, queue)
      call('HDEL', ended, queue)
    end
    keep(recorded)
    keep(ended)
  end
end
trim()

-- A row is a JSON object that lacks only its opening, where the time goes.
local opening = string.format('{"at":%.3f,', now - age)
local function list(key, rows)
  if #rows == 0 then return end
  for i, number in ipairs(rows) do rows[i] = opening .. batch.rows[number] end
  call('LPUSH', key, unpack(rows))
  call('LTRIM', key, 0, batch.listed - 1)
  keep(key)
end

list(P .. 'recent', batch.recent)
for _, tag in ipairs(next(batch.tagged) and call('SMEMBERS', P .. 'tags') or {}) do
  list(P .. 'tagged:' .. tag, batch.tagged[tag] or {})
end

count_groups(P, batch.groups, now - age, batch.retention)
