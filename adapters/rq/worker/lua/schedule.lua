-- Queue the scheduled jobs that are due. Follows the ledger's prelude and the dialect.
-- ARGV: '1' if the application's classes must do the queueing, then the queues.
-- Replies with `waits`: [queue, seconds until its next job is due]; `for_rq`: the [queue, id] of due jobs that are left to
-- RQ's code; and `ready`: the queues with dependents that are ready and not yet queued.
local waits, for_rq, ready, room = {}, {}, {}, 500
-- This lets a full Redis take the writes below, and makes a server that has become a replica say so.
call('DEL', P)

local function queue_job(queue, id)
  local key = K.job(id)
  local job = call('HMGET', key, 'rate_limit_key', 'enqueue_at_front', 'enqueue_at_front_on_retry', 'ended_at', 'ttl')
  local found, cancelled = wanted(id)
  if found and (ARGV[3] == '1' or (job[1] and job[1] ~= '')) then
    for_rq[#for_rq + 1] = {queue, id}
    return
  end
  call('ZREM', K.scheduled(queue), id)
  if found then
    call('HSET', key, 'status', 'queued', 'enqueued_at', rq_time())
    if (tonumber(job[5]) or 0) > 0 then call('EXPIRE', key, job[5]) end
  end
  local front = job[2] == '1' or (job[3] == '1' and job[4] and job[4] ~= '')
  -- The id of a job that has expired goes too: whoever takes it logs and counts it.
  if not cancelled then call(front and 'LPUSH' or 'RPUSH', K.queue(queue), id) end
end

local function next_due(queue)
  local first = call('ZRANGE', K.scheduled(queue), 0, 0, 'WITHSCORES')[2]
  return first and math.min(tonumber(first) - now, 3600)
end

local function look_at(queue)
  local wait, lock = next_due(queue), K.scheduler_lock(queue)
  -- RQ's own scheduler reads and queues in two steps, so we do nothing while one has the lock. All of ours share it.
  if wait and wait <= 0 and (call('GET', lock) or 'watchbill') ~= 'watchbill' then
    wait = 1
  elseif wait and wait <= 0 and room > 0 then
    local due = call('ZRANGEBYSCORE', K.scheduled(queue), '-inf', NOW, 'LIMIT', 0, math.min(room, 200))
    for _, id in ipairs(due) do queue_job(queue, id) end
    call('SET', lock, 'watchbill', 'EX', 3)
    wait, room = next_due(queue), room - #due
  end
  -- Of any age, since RQ dates them by the worker's clock.
  if call('EXISTS', K.ready(queue)) == 1 then ready[#ready + 1], wait = queue, math.min(wait or 0.5, 0.5) end
  if wait then waits[#waits + 1] = {queue, stamp(math.max(wait, 0))} end
end

for from = 4, #ARGV, 32 do
  local to, keys = math.min(from + 31, #ARGV), {}
  for i = from, to do keys[#keys + 1], keys[#keys + 2] = K.scheduled(ARGV[i]), K.ready(ARGV[i]) end
  if call('EXISTS', unpack(keys)) > 0 then
    for i = from, to do look_at(ARGV[i]) end
  end
end
return reply({waits = waits, for_rq = for_rq, ready = ready})
