-- RQ's side of the ledger; core/ledger/lua/shared/base.lua describes the table.
-- A queue is a list of ids, pushed on the right and taken from the left; each job is a hash.
-- A running job has an execution, as RQ's own workers write it. Its id is the claim's token.
-- `K`, from keys.py, names RQ's keys.
local framework = {pop = 'LPOP', front = 'LPUSH', back = 'RPUSH', one_job_per_id = true}

-- RQ's timestamp, from days counted in 400-year eras that begin on 1 March.
local function rq_time()
  local seconds = tonumber(clock[1])
  local days = math.floor(seconds / 86400) + 719468
  local day_of_era = days % 146097
  local year = math.floor((day_of_era - math.floor(day_of_era / 1460) + math.floor(day_of_era / 36524)
    - math.floor(day_of_era / 146096)) / 365)
  local day_of_year = day_of_era - (365 * year + math.floor(year / 4) - math.floor(year / 100))
  local month = math.floor((5 * day_of_year + 2) / 153)
  return string.format('%04d-%02d-%02dT%02d:%02d:%02d.%06dZ',
    year + math.floor(days / 146097) * 400 + (month >= 10 and 1 or 0), (month + 2) % 12 + 1,
    day_of_year - math.floor((153 * month + 2) / 5) + 1,
    math.floor(seconds % 86400 / 3600), math.floor(seconds % 3600 / 60), seconds % 60, clock[2])
end

-- The second result is true for a cancelled job. RQ needs no field but `data`, and a late write to a job that has
-- expired leaves a hash with neither that nor `created_at`.
local function wanted(id)
  local found = call('HMGET', K.job(id), 'status', 'created_at')
  if found[1] == 'canceled' then return false, true end
  return found[2] or call('HEXISTS', K.job(id), 'data') == 1
end

local function set_status(id, status)
  if wanted(id) then call('HSET', K.job(id), 'status', status) end
end

function framework.sent_at(id)
  local created, enqueued = unpack(call('HMGET', K.job(id), 'created_at', 'enqueued_at'))
  return (enqueued or '') > (created or '') and enqueued or created or ''
end

function framework.again(id) return id end

function framework.suspended() return call('EXISTS', K.suspended) == 1 end

function framework.load(id)
  local found, cancelled = wanted(id)
  return found and call('HGETALL', K.job(id)) or nil, cancelled
end

-- RQ's clean-up retries or fails a job whose entry has lapsed. The entry must outlast an outage of Redis, in which
-- the job goes on running, and one of the whole fleet, after which a supervisor recovers it.
local function keep_execution(claim, lease_length, mode)
  local ttl = math.ceil(lease_length * 2) + 86400
  local name = claim.id .. ':' .. claim.token
  call('ZADD', K.started(claim.queue), mode, clock[1] + ttl, name)
  call('ZADD', K.executions(claim.id), mode, clock[1] + ttl + 60, claim.token)
  call('EXPIRE', K.executions(claim.id), ttl + 60)
  call('EXPIRE', K.execution(name), ttl)
end

function framework.id_if_named(name, id, data)
  return (fields(data).description or ''):sub(1, #name + 1) == name .. '(' and id
end

function framework.started(claim, worker, lease_length, just_loaded)
  if not (just_loaded or wanted(claim.id)) then return false end
  local job, name, time = K.job(claim.id), claim.id .. ':' .. claim.token, rq_time()
  call('HSET', job, 'status', 'started', 'started_at', time, 'last_heartbeat', time, 'worker_name', worker)
  call('PERSIST', job)
  call('HSET', K.execution(name), 'id', claim.token, 'job_id', claim.id, 'created_at', NOW,
    'last_heartbeat', NOW, 'worker_name', worker)
  keep_execution(claim, lease_length, 'CH')
  local key, executions = K.worker(worker), K.worker_executions(worker)
  call('HSET', key, 'state', 'busy', 'current_job', claim.id)
  call('SADD', executions, name)
  call('EXPIRE', key, 480)
  call('EXPIRE', executions, 480)
  return true
end

function framework.unsettled(claim)
  return call('ZSCORE', K.started(claim.queue), claim.id .. ':' .. claim.token) and true
end

function framework.renewed(claim, lease_length)
  if not (framework.unsettled(claim) and wanted(claim.id)) then return end
  call('HSET', K.job(claim.id), 'last_heartbeat', rq_time())
  keep_execution(claim, lease_length, 'XX')
end

function framework.closed(claim)
  local name = claim.id .. ':' .. claim.token
  local worker = K.worker(claim.worker)
  if call('ZREM', K.started(claim.queue), name) == 1 then -- otherwise RQ has ended the execution
    call('ZREM', K.executions(claim.id), claim.token)
    call('DEL', K.execution(name))
  end
  call('SREM', K.worker_executions(claim.worker), name)
  if call('HDEL', worker, 'current_job') == 1 then call('HSET', worker, 'state', 'idle') end
end

function framework.queued(_, id) set_status(id, 'queued') end

function framework.held(_, id, reason)
  set_status(id, (reason == 'fast_lane' or reason == 'turn') and 'queued' or 'scheduled')
end

function framework.scheduled(queue) return K.scheduled(queue) end

function framework.schedule(queue, _, id, due) call('ZADD', framework.scheduled(queue), math.ceil(due), id) end
