-- What the ledger knows about queues. Reads only. ARGV: JSON [[queue, [lists]], ...].
-- Replies: rows, one for each queue, with those fields of ledger.py's Summary that are not empty.
-- Any number of empty queues cost seven commands.
local entries, queues, counted, keys = cjson.decode(ARGV[3]), {}, {}, {}
for i, entry in ipairs(entries) do
  queues[i] = entry[1]
  for _, reason in ipairs(REASONS) do counted[#counted + 1] = reason .. ':' .. entry[1] end
  for _, list in ipairs(entry[2]) do keys[#keys + 1] = list end
  keys[#keys + 1] = P .. 'running:' .. entry[1]
end
local counts, served = call('HMGET', P .. 'held', unpack(counted)), call('ZMSCORE', P .. 'served', unpack(queues))
local totals = {}
for _, name in ipairs({'pulled', 'started', 'missing'}) do totals[name] = call('HMGET', P .. name, unpack(queues)) end
local unseen = call('EXISTS', unpack(keys))

local function first(key) return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or math.huge end
local function age(since) return since <= now and now - since or nil end

local function add_holds(row, queue, lists)
  local due_since, blocked_since = first(P .. 'due:' .. queue), first(P .. 'blocked:' .. queue)
  local oldest = math.min(due_since, blocked_since)
  row.due, row.lane = call('ZCOUNT', P .. 'due:' .. queue, '-inf', NOW), 0
  for _, list in ipairs(row.held_by.fast_lane and lists or {}) do
    row.lane = row.lane + call('ZCARD', P .. 'lane:' .. list)
    if call('EXISTS', rounds_key(P .. 'lane:' .. list)) == 0 then oldest = math.min(oldest, first(P .. 'lane:' .. list)) end
  end
  if blocked_since < math.huge then
    row.oldest_undated = call('HEXISTS', P .. 'hold:' .. call('ZRANGE', P .. 'blocked:' .. queue, 0, 0)[1], 'undated') == 1
    row.turns, row.backlog_of = 0, fields(call('ZREVRANGE', P .. 'backlog:' .. queue, 0, 2, 'WITHSCORES'))
    for value, jobs in pairs(row.backlog_of) do row.backlog_of[value] = tonumber(jobs) end
    for _, list in ipairs(lists) do row.turns = row.turns + call('ZCARD', P .. 'turns:' .. list) end
  end
  row.oldest_s, row.oldest_due_s = age(oldest), age(due_since)
end

local function add_jobs(row, queue, lists)
  local running = P .. 'running:' .. queue
  local present = #entries == 1 and unseen or call('EXISTS', running, unpack(lists))
  if present == 0 then return end
  unseen, row.listed, row.running = unseen - present, 0, call('ZCARD', running)
  row.longest_running_s = row.running > 0 and age(first(running)) or nil
  for _, list in ipairs(lists) do
    local length = redis.pcall('LLEN', list)
    if failed_call(length) then
      row.error = string.format('The key "%s" is a %s, where the queue needs a list.', list, call('TYPE', list).ok)
    else
      row.listed = row.listed + length
    end
  end
end

local rows = {}
for i, entry in ipairs(entries) do
  local row = {served = tonumber(served[i] or 0) > now, held_by = {}}
  for name, values in pairs(totals) do row[name] = tonumber(values[i]) end
  for j, reason in ipairs(REASONS) do row.held_by[reason] = tonumber(counts[(i - 1) * #REASONS + j]) end
  if next(row.held_by) then add_holds(row, entry[1], entry[2]) end
  if unseen > 0 then add_jobs(row, entry[1], entry[2]) end
  rows[i] = row
end
return reply({rows = rows})
