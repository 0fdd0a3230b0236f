-- Follows merge.lua and the files that define the calls at its end.
-- Store one batch from a worker, once however often it is sent.
-- ARGV[2]: the prefix of our keys; [3]: how many seconds ago the batch was closed; [4]: the batch as JSON.
-- Keys, after the prefix:
--   batches             sorted set of the latest batches' ids
--   recorded:CONNECTION sorted set: queue -> when a job of it last ended
--   ended:CONNECTION    hash: queue -> how many attempts have ended
--   tags                set of the monitored tags
local P, age, batch = ARGV[2], tonumber(ARGV[3]), cjson.decode(ARGV[4])
local function keep(key) call('EXPIRE', key, batch.retention) end

if call('ZADD', P .. 'batches', 'NX', now, batch.id) == 0 then return end
call('ZREMRANGEBYRANK', P .. 'batches', 0, -1001)
call('EXPIRE', P .. 'batches', 3600)

for _, entry in ipairs(batch.entries) do
  entry.ago = entry.ago + age
  merge(entry)
  if entry.queue then
    local recorded, ended = P .. 'recorded:' .. entry.connection, P .. 'ended:' .. entry.connection
    local is_new = call('ZADD', recorded, now, entry.queue) == 1
    if entry.ended > 0 then call('HINCRBY', ended, entry.queue, entry.ended) end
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

add_totals(P, batch.totals, batch.retention)
append_history(batch.history, age)
count_groups(P, batch.groups, now - age, batch.retention)
