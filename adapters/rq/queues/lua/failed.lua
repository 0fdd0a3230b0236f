-- Follows dialect.lua: RQ's side of the failed list.

-- A worker has usually recorded the failure by now. This covers a job that no worker could.
function framework.failed(queue, id)
  local status = call('HGET', K.job(id), 'status')
  if status == 'started' or status == 'queued' or status == 'scheduled' then
    call('HSET', K.job(id), 'status', 'failed', 'ended_at', rq_time())
    call('ZADD', K.failed(queue), clock[1] + 365 * 86400, id)
  end
end

function framework.record_key(id) return K.job(id) end

-- With a failure_ttl of 0, RQ deletes the hash and still registers the id.
function framework.dropped(queue, id) return call('ZSCORE', K.failed(queue), id) end

-- As RQ itself does for a failure_ttl of -1.
function framework.keep(queue, id)
  for _, part in ipairs({'', ':dependents', ':dependencies'}) do call('PERSIST', framework.record_key(id) .. part) end
  call('ZADD', K.failed(queue), 'XX', -1, id)
end

function framework.is_failed(id)
  local status = call('HGET', K.job(id), 'status')
  return status == 'failed' or status == 'stopped'
end

function framework.discard(queue, id, only_if_failed)
  if only_if_failed and not framework.is_failed(id) then return end
  call('ZREM', K.failed(queue), id)
  call('UNLINK', K.job(id), K.dependents(id), K.results(id))
end

function framework.retry(queue, id, data, attempts)
  local job = K.job(id)
  if call('EXISTS', job) == 0 then
    -- Only an entry of an earlier release has a copy.
    if #data == 0 then return false end
    call('HSET', job, unpack(data))
  elseif not framework.is_failed(id) then
    return false
  end
  if call('HEXISTS', job, 'watchbill_tries') == 1 then
    call('HDEL', job, 'retries_left', 'retry_intervals')
  elseif call('HEXISTS', job, 'retries_left') == 1 then
    call('HINCRBY', job, 'retries_left', attempts - 1)
  end
  call('HDEL', job, 'watchbill_tries', 'watchbill_retries', 'watchbill_charged', 'number_of_retries')
  call('HSET', job, 'status', 'queued', 'enqueued_at', rq_time(), 'started_at', '', 'ended_at', '')
  for _, key in ipairs({job, K.dependents(id)}) do call('PERSIST', key) end
  call('ZREM', K.failed(queue), id)
  call('SADD', K.queues, K.queue(queue))
  return true
end
