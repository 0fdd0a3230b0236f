-- Follows merge.lua. Store one batch from a worker, once however often it is sent.
-- ARGV[2]: the prefix of our keys; [3]: how many seconds ago the batch was closed; [4]: the batch as JSON.
-- Keys, after the prefix:
--   batches             sorted set of the latest batches' ids
--   recorded:CONNECTION sorted set: queue -> when a job of it last ended
--   ended:CONNECTION    hash: queue -> how many attempts have ended
--   recent, tagged:TAG  lists of finished jobs, newest first;  tags is the set of monitored tags
--   groups              sorted set: group -> when a job of it last ended;  group:GROUP is a hash of its counts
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
    call('ZADD', recorded, now, entry.queue)
    call('HINCRBY', ended, entry.queue, entry.cells[''].n)
    for _, queue in ipairs(call('ZRANGEBYSCORE', recorded, '-inf', now - batch.retention, 'LIMIT', 0, 10)) do
      call('ZREM', recorded, queue)
      call('HDEL', ended, queue)
    end
    keep(recorded)
    keep(ended)
  end
end

-- A row is a JSON object that lacks only its opening, where the time goes.
local opening = string.format('{"at":%.3f,', now - age)
local function list(key, rows)
  if #rows == 0 then return end
  for i, row in ipairs(rows) do rows[i] = opening .. row end
  call('LPUSH', key, unpack(rows))
  call('LTRIM', key, 0, batch.listed - 1)
  keep(key)
end

list(P .. 'recent', batch.recent)
for tag, found in pairs(batch.tagged) do
  if call('SISMEMBER', P .. 'tags', tag) == 1 then list(P .. 'tagged:' .. tag, found) end
end

for id, group in pairs(batch.groups) do
  local key = P .. 'group:' .. id
  call('HSETNX', key, 'first_at', now - age)
  call('HSET', key, 'connection', group.connection, 'job', group.job)
  for _, name in ipairs({'done', 'failed'}) do call('HINCRBY', key, name, group[name]) end
  keep(key)
  call('ZADD', P .. 'groups', now - age, id)
  keep(P .. 'groups')
end
for _, id in ipairs(call('ZRANGE', P .. 'groups', 0, -batch.listed - 1)) do
  call('ZREM', P .. 'groups', id)
  call('DEL', P .. 'group:' .. id)
end
