-- Holding a job, and ending its hold. A "line" is any of the sorted sets below in which holds wait their turn.
--   hold:ID          hash: queue, list, item, name, reason, since, gate, and perhaps undated and sent_at; in a line that
--                    goes by turns also line, value and order
--   due:QUEUE        sorted set: hold -> due time. Claims take from it before the lists.
--   lane:LIST        sorted set: slow jobs that stepped aside for the fast lane, in order
--   gate:GATE        sorted set: holds that wait for a limit, a lock or the budget, oldest first
--   blocked:QUEUE    the same holds, and all that have a value, by queue: they count as waiting
--   gates            sorted set: gate -> when to look at it next
--   woken:GATE       sorted set: holds let through a gate and not claimed yet
--   held             hash: "REASON:QUEUE" -> count
--   paced            sorted set, by name: the gates of the frameworks' own rate limits, which pools open
--   served           sorted set: queue -> until when a supervisor serves it
--   revoked          sorted set: job id -> when the revocation lapses

local REASONS = {'countdown', 'backoff', 'rate_limit', 'fast_lane', 'retry_budget', 'downstream', 'overlap', 'idempotency',
  'turn'}

local function paced_prefix(queue) return 'rate_limit:' .. #queue .. ':' .. queue .. ':' end

local function gate_index(gate) return P .. (gate:find('^rate_limit:') and 'paced' or 'gates') end

-- The reason of a hold whose record is gone is unknown. Another reason's count then drops, to keep the total right.
local function uncount(queue, reason)
  for _, each in ipairs({reason, unpack(REASONS)}) do
    local field = each .. ':' .. queue
    local left = call('HINCRBY', P .. 'held', field, -1)
    if left <= 0 then call('HDEL', P .. 'held', field) end
    if left >= 0 then return end
  end
end

-- `terms` has id, name, reason, since, and one of due and gate unless the reason is fast_lane or turn. With `last`, the
-- job joins the end of its line whatever its `since`. With `value`, and perhaps `order`, the line goes by turns.
local function hold(queue, list, item, terms)
  local id, gate = terms.id, terms.gate
  -- Celery lets two messages carry one id.
  if call('EXISTS', P .. 'hold:' .. id) == 1 then id = id .. '#' .. call('HINCRBY', P .. 'serial', 'hold', 1) end
  if terms.reason == 'rate_limit' then gate = paced_prefix(queue) .. terms.name end
  local line = P .. (gate and 'gate:' .. gate or (terms.reason == 'turn' and 'turns:' or 'lane:') .. list)
  local since, more = math.min(terms.since or now, now), {}
  local value = not terms.due and (terms.value or call('EXISTS', rounds_key(line)) == 1 and '')
  if terms.due then
    -- A revoked job goes to a worker at once, to be dropped before the revocation lapses.
    call('ZADD', P .. 'due:' .. queue, stamp(call('ZSCORE', P .. 'revoked', terms.id) and now or terms.due), id)
  elseif value then
    more = {'line', line, 'value', value, 'order', join_turns(line, id, value, terms.order)}
    count_backlog(queue, value, 1)
  else
    local last = terms.last and call('ZRANGE', line, -1, -1, 'WITHSCORES')[2]
    call('ZADD', line, stamp(last and math.max(since, last + 2e-6) or since), id)
  end
  if gate or value then call('ZADD', P .. 'blocked:' .. queue, stamp(since), id) end
  -- The gate is worth a look at once: it may have opened before the hold was written.
  if gate then call('ZADD', gate_index(gate), 'LT', terms.reason == 'rate_limit' and 0 or NOW, gate) end
  if terms.undated then more[#more + 1], more[#more + 2] = 'undated', 1 end
  if framework.one_job_per_id then more[#more + 1], more[#more + 2] = 'sent_at', framework.sent_at(item) end
  call('HSET', P .. 'hold:' .. id, 'queue', queue, 'list', list, 'item', item, 'name', terms.name,
    'reason', terms.reason, 'since', stamp(since), 'gate', gate or '', unpack(more))
  call('HINCRBY', P .. 'held', terms.reason .. ':' .. queue, 1)
  if terms.reason ~= 'turn' or terms.order then framework.held(queue, item, terms.reason) end -- else it shows as queued
end

-- Clear up after a hold whose record was evicted or deleted. One that is also in `blocked` counts once.
local function drop_missing(queue, line, id)
  handled = handled + 2000
  local kind = line:match('^%a+', #P + 1)
  local here, blocked = call('ZREM', line, id), call('ZREM', P .. 'blocked:' .. queue, id)
  local by_turns = call('EXISTS', rounds_key(line)) == 1
  clear_up_if_empty(queue, line)
  if blocked == 0 and (here == 0 or kind == 'gate' or by_turns) then return end
  uncount(queue, ({lane = 'fast_lane', turns = 'turn'})[kind] or 'countdown')
  note_missing(queue, id)
end

local function unhold(record)
  local id = record.id
  call('UNLINK', P .. 'hold:' .. id)
  call('ZREM', P .. 'due:' .. record.queue, id)
  call('ZREM', P .. 'blocked:' .. record.queue, id)
  if record.value then
    count_backlog(record.queue, record.value, -1)
    leave_turns(record.queue, record.line, id, record.value)
  elseif record.reason == 'fast_lane' then
    call('ZREM', P .. 'lane:' .. record.list, id)
  end
  if record.gate ~= '' then
    call('ZREM', P .. 'gate:' .. record.gate, id)
    call('ZREM', P .. 'woken:' .. record.gate, id)
  end
  uncount(record.queue, record.reason)
end

-- A hold of `queue` that `line` names, or nil if it has had to be cleared away.
local function held(queue, line, id)
  local record = fields(call('HGETALL', P .. 'hold:' .. id))
  if not record.item then return drop_missing(queue, line, id) end
  record.id = id
  -- The framework withdraws a job by taking it from its list, which misses a hold. One that it has since queued again
  -- would run twice.
  local sent_at = record.sent_at and framework.sent_at(record.item)
  if not (sent_at and #sent_at == #record.sent_at and sent_at > record.sent_at) then return record end
  handled = handled + 2000
  unhold(record)
end
