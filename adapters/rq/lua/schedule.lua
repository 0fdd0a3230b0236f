-- Queue the scheduled jobs that are due. Follows the ledger's prelude and the dialect. ARGV: the queues.
-- Returns the seconds until the next is due, and the [queue, id] of due jobs that have one of RQ's rate limits,
-- and the queues with dependents that were made ready over a second ago and never queued.
local soonest, limited, stuck = 1, {}, {}
for i = 3, #ARGV do
  local queue = ARGV[i]
  local registry, lock = K.scheduled(queue), K.scheduler_lock(queue)
  if call('ZCOUNT', K.ready(queue), '-inf', stamp(now - 2)) > 0 then stuck[#stuck + 1] = queue end
  -- RQ's own scheduler reads and queues in two steps, so we stand back while one has the lock. All of ours share it.
  if call('EXISTS', registry) == 1 and (call('GET', lock) or 'watchbill') == 'watchbill' then
    local due = call('ZRANGEBYSCORE', registry, '-inf', stamp(now), 'LIMIT', 0, 200)
    for _, id in ipairs(due) do
      local key = K.job(id)
      local job = call('HMGET', key, 'rate_limit_key', 'enqueue_at_front', 'enqueue_at_front_on_retry', 'ended_at', 'ttl')
      if job[1] and job[1] ~= '' and wanted(id) then
        limited[#limited + 1] = {queue, id}
      elseif call('ZREM', registry, id) == 1 and wanted(id) then
        call('HSET', key, 'status', 'queued', 'enqueued_at', rq_time())
        if (tonumber(job[5]) or 0) > 0 then call('EXPIRE', key, job[5]) end
        local front = job[2] == '1' or (job[3] == '1' and job[4] and job[4] ~= '')
        call(front and 'LPUSH' or 'RPUSH', K.queue(queue), id)
      end
    end
    if #due > 0 then call('SET', lock, 'watchbill', 'EX', 3) end
    local first = call('ZRANGE', registry, 0, 0, 'WITHSCORES')[2]
    if first then soonest = math.min(soonest, first - now) end
  end
end
return {stamp(math.max(soonest, 0)), limited, stuck}
