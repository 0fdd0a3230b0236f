-- Read RQ's queues. Reads only. ARGV: the key prefix, how many ids at the front of a list to check,
-- then for each queue its name and a time (see `ended`).
-- Returns JSON [suspended, rows], with a row for as many queues as the budget of one call allows.
local call, R = redis.call, ARGV[1] .. ':'
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6
local WINDOW, LONGEST_WINDOW, GRID = tonumber(ARGV[2]), 1000, 12
local budget = 400

-- When a job was enqueued, as text that sorts by time; '' if it does not say; nil if it will never run.
local function stamp_of(id)
  budget = budget - 1
  local job = call('HMGET', R .. 'job:' .. id, 'status', 'enqueued_at')
  if (job[1] or job[2]) and job[1] ~= 'canceled' then return job[2] or '' end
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
  row.scheduled = call('ZCARD', key)
  if row.scheduled == 0 then return end
  row.due = call('ZCOUNT', key, '-inf', now)
  local found = call('ZRANGEBYSCORE', key, '-inf', now, 'WITHSCORES', 'LIMIT', 0, 20)
  row.overdue = {}
  for i = 1, #found, 2 do
    budget = budget - 1
    local created = call('HGET', R .. 'job:' .. found[i], 'created_at')
    if created then
      row.overdue[#row.overdue + 1] = {math.max(0, tonumber(found[i + 1])), created}
    else
      row.scheduled, row.due = row.scheduled - 1, row.due - 1
    end
  end
end

local function read_workers(row, queue)
  local wip = R .. 'wip:' .. queue
  row.running, row.started, row.workers, row.busy = call('ZCOUNT', wip, now, '+inf'), {}, 0, 0
  for _, name in ipairs(row.running > 0 and call('ZRANGEBYSCORE', wip, now, '+inf', 'LIMIT', 0, 20) or {}) do
    budget = budget - 1
    local job = call('HMGET', R .. 'job:' .. name:match('^[^:]*'), 'started_at', 'enqueued_at')
    -- Until its work horse is up, a retry still shows when its last attempt started.
    if job[1] and job[1] >= (job[2] or '') then row.started[#row.started + 1] = job[1] end
  end
  for _, key in ipairs(call('SRANDMEMBER', R .. 'workers:' .. queue, 1000)) do
    budget = budget - 1
    local worker = call('HMGET', key, 'birth', 'death', 'watchbill_supervisor', 'state')
    if worker[1] and not worker[2] and not worker[3] then
      row.workers, row.busy = row.workers + 1, row.busy + (worker[4] == 'busy' and 1 or 0)
    end
  end
end

-- These registries are scored by expiry. Counting from the same time twice gives how many were added between.
local function ended(queue, from)
  return call('ZCOUNT', R .. 'finished:' .. queue, from, '+inf') + call('ZCOUNT', R .. 'failed:' .. queue, from, '+inf')
end

local rows = {}
for i = 3, #ARGV, 2 do
  if budget <= 0 then break end
  local queue = ARGV[i]
  local row = {length = call('LLEN', R .. 'queue:' .. queue), gone = 0, due = 0}
  read_list(row, R .. 'queue:' .. queue)
  read_scheduled(row, R .. 'scheduled:' .. queue)
  read_workers(row, queue)
  row.ended = ended(queue, ARGV[i + 1])
  row.ended_from = row.ended > 0 and clock[1] - clock[1] % 10 or tonumber(ARGV[i + 1])
  row.ended_next = row.ended > 0 and ended(queue, row.ended_from) or 0
  rows[#rows + 1], budget = row, budget - 10
end
return cjson.encode({call('EXISTS', R .. 'suspended') == 1, rows})
