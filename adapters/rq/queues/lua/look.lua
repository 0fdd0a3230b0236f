-- Follows the keys' table K. Read RQ's queues. Reads only. ARGV: how many ids at the front of a list to check,
-- the earliest stamp that can be true, then for each queue its name and a time (see `ended`).
-- Returns JSON [suspended, rows], with a row for as many queues as the budget of one call allows.
local asked_key
local function call(command, key, ...)
  asked_key = key
  return redis.call(command, key, ...)
end
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local WINDOW, LONGEST_WINDOW, GRID = tonumber(ARGV[1]), 1000, 12
local EARLIEST, budget, workers = ARGV[2], 400, {}

local function text(value) return value and value:sub(1, 40) end
local function has_data(id) return call('HEXISTS', K.job(id), 'data') == 1 end

-- When a job was enqueued, as text that sorts by time; '' if it does not say; nil if it will never run.
local function stamp_of(id)
  budget = budget - 1
  local job = redis.pcall('HMGET', K.job(id), 'status', 'enqueued_at')
  if job.err and not job.err:find('WRONGTYPE') then error(job) end
  if job.err or job[1] == 'canceled' or not (job[1] or job[2] or has_data(id)) then return end
  return job[2] and job[2] >= EARLIEST and text(job[2]) or ''
end

-- Jobs put at the front are newest first and the others oldest first, so times fall and then rise.
local function search(list, low, high)
  local best
  while true do
    local step = math.max(1, math.ceil((high - low) / GRID))
    for index = low, high + step - 1, step do
      index = math.min(index, high)
      local stamp = stamp_of(call('LINDEX', list, index))
      if stamp and (not best or stamp < best[2] or (stamp == best[2] and index < best[1])) then
        best = {index, stamp}
      end
    end
    if step == 1 or not best then return best end
    low, high = math.max(low, best[1] - step), math.min(high, best[1] + step)
  end
end

-- Sets `gone`, the ids that will never run, and `jobs`: [index, stamp] of those that may be the oldest.
local function read_list(row, list)
  local read, first, oldest, previous, falls, more = 0, nil, nil, nil, 0, true
  while more and read < math.min(row.length, LONGEST_WINDOW) do
    more = false
    for _, id in ipairs(call('LRANGE', list, read, read + WINDOW - 1)) do
      local stamp = stamp_of(id)
      if stamp then
        first = first or {read, stamp}
        if stamp ~= '' and (not oldest or stamp < oldest[2]) then oldest = {read, stamp} end
        falls = falls / 2 + (previous and stamp < previous and 1 or 0)
        previous = stamp
      else
        row.gone, more = row.gone + 1, true
      end
      read = read + 1
    end
  end
  -- `falls` is above 1 when the times were still falling at the end of the window.
  local beyond = read < row.length and (not first or falls > 1) and search(list, read, row.length - 1)
  if not first then row.gone = beyond and beyond[1] or row.length end
  row.jobs = {first or false, oldest or false, beyond or false}
end

local function read_scheduled(row, key)
  row.next_due = tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2])
  if not row.next_due then return end
  row.scheduled, row.next_due = call('ZCARD', key), math.max(0, math.min(row.next_due, 1e12))
  if row.next_due > now then return end
  row.due = call('ZCOUNT', key, '-inf', now)
  local found = call('ZRANGEBYSCORE', key, '-inf', now, 'WITHSCORES', 'LIMIT', 0, 20)
  row.overdue = {}
  for i = 1, #found, 2 do
    budget = budget - 1
    local created = call('HGET', K.job(found[i]), 'created_at') or has_data(found[i]) and ''
    if created then
      row.overdue[#row.overdue + 1] = {math.max(0, tonumber(found[i + 1])), text(created)}
    else
      row.scheduled, row.due = row.scheduled - 1, row.due - 1
    end
  end
end

local function read_workers(row, queue)
  local registry = K.started(queue)
  row.started, row.start_times, row.workers, row.busy = call('ZCARD', registry), {}, 0, 0
  row.running = row.started > 0 and call('ZCOUNT', registry, now, '+inf') or 0
  for _, name in ipairs(row.running > 0 and call('ZRANGEBYSCORE', registry, now, '+inf', 'LIMIT', 0, 20) or {}) do
    budget = budget - 1
    local job = call('HMGET', K.job(name:match('^[^:]*')), 'started_at', 'enqueued_at')
    -- Until its work horse is up, a retry still shows when its last attempt started.
    if job[1] and job[1] >= (job[2] or '') then row.start_times[#row.start_times + 1] = job[1] end
  end
  for _, key in ipairs(call('SRANDMEMBER', K.workers_of(queue), 1000)) do
    budget = budget - (workers[key] and 0.1 or 1)
    local worker = workers[key] or call('HMGET', key, 'birth', 'death', 'watchbill_supervisor', 'state')
    workers[key] = worker
    if worker[1] and not worker[2] and not worker[3] then
      row.workers, row.busy = row.workers + 1, row.busy + (worker[4] == 'busy' and 1 or 0)
    end
  end
end

-- These registries are scored by expiry. Counting from the same time twice gives how many were added between.
-- That time moves on only when some have expired, so that an idle queue's memory stays as it is.
local function read_ended(row, queue, from)
  local finished, failed = K.finished(queue), K.failed(queue)
  local function count(key, last) return call('ZCOUNT', key, from, last) end
  row.finished, row.failed = count(finished, '+inf'), count(failed, '+inf')
  row.ended_from, row.finished_next, row.failed_next = from, row.finished, row.failed
  local later = clock[1] - clock[1] % 10
  if later <= from or row.finished + row.failed == 0 then return end
  local expired = row.finished > 0 and count(finished, '(' .. later) or 0
  local expired_failed = row.failed > 0 and count(failed, '(' .. later) or 0
  if expired + expired_failed > 0 then
    row.ended_from, row.finished_next, row.failed_next = later, row.finished - expired, row.failed - expired_failed
  end
end

local function read(queue, ended_from)
  local row = {length = call('LLEN', K.queue(queue)), gone = 0, due = 0, scheduled = 0}
  read_list(row, K.queue(queue))
  read_scheduled(row, K.scheduled(queue))
  read_workers(row, queue)
  read_ended(row, queue, ended_from)
  return row
end

local rows = {}
for i = 3, #ARGV, 2 do
  if budget <= 0 then break end
  local fine, row = pcall(read, ARGV[i], tonumber(ARGV[i + 1]))
  if not fine then
    if not tostring(type(row) == 'table' and row.err or row):find('WRONGTYPE') then error(row) end
    row = {wrong_key = asked_key, wrong_type = redis.call('TYPE', asked_key).ok}
  end
  rows[#rows + 1], budget = row, budget - 10
end
return cjson.encode({call('EXISTS', K.suspended) == 1, rows})
