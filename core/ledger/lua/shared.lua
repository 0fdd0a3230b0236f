-- Follows the adapter's dialect in every ledger script.
--
-- Keys, after the prefix P:
--   leases           sorted set: lease -> the time it runs out
--   claims:LEASE     set of the tokens that a lease owns
--   taken:LEASE      set of the tokens that were taken from it
--   claim:TOKEN      hash: lease, queue, list, item, and from its start id, name, crash_limit, guarded, pid
--   running:QUEUE    sorted set: token -> time claimed
--   pulled           hash: queue -> how many jobs have left the framework's lists through us
--   started          hash: queue -> how many jobs supervisors have started
--   hold:ID          hash: queue, list, item, name, reason, since, gate
--   due:QUEUE        sorted set: hold -> due time. Claims take from it before the lists.
--   lane:LIST        sorted set: slow jobs that stepped aside for the fast lane, in order
--   gate:GATE        sorted set: holds that wait for a limit, a lock or the budget, oldest first
--   blocked:QUEUE    the same holds by queue: they count as waiting
--   gates            sorted set: gate -> when to look at it next
--   woken:GATE       sorted set: holds let through a gate and not claimed yet
--   held             hash: "REASON:QUEUE" -> count
--   paced            sorted set, by name: the gates of the frameworks' own rate limits, which pools open
--   served           sorted set: queue -> until when a supervisor serves it
--   missing          hash: queue -> how many jobs' records were gone when their turn came
--   lease_lengths    hash: lease -> seconds
--   revoked          sorted set: job id -> when the revocation lapses
--   crashes:ID       how often a job has taken its process down
--
-- The dialect defines the table `framework`:
--   pop, front, back                     the commands that take from a list and add to its two ends
--   one_job_per_id                       whether an id names one job, and not perhaps several messages
--   suspended()                          whether the framework's own switch stops all workers
--   load(item)                           what a worker needs beside the element; else nil, and true if it was cancelled
--   again(item)                          the element to queue for a job that has started once
--   started, renewed, closed             (claim, ...) keep the framework's own record of a running job
--   unsettled(claim)                     false if the framework has already recorded how the run ended
--   is_failed(id)                        whether that end was a failure; asked only of a settled claim
--   queued, held, failed, discard        (queue, item, ...) the job's status, as the framework shows it
--   scheduled(queue)                     the key of the framework's own sorted set of later jobs, if it has one
--   schedule(queue, list, item, due)     hand a job that is not due yet back to the framework
--   revive(queue, item, data, attempts)  make a failed job ready to run; false if it is no longer failed

-- A full Redis refuses a script only until its first write. Writing nothing first lets a fleet keep its
-- leases and drain its queues, which is what frees the memory.
local function writes() call('DEL', P) end

local function keep_lease(lease, ttl) call('ZADD', P .. 'leases', stamp(now + ttl), lease) end

local REASONS = {'countdown', 'backoff', 'rate_limit', 'fast_lane', 'retry_budget', 'downstream', 'overlap', 'idempotency'}

-- No call may hold Redis for long, so loops stop once they have handled this much. Each job counts for 2 kB at least.
local handled = 0
local function spent() return handled >= 1e6 end

local function load(item)
  local data, cancelled = framework.load(item)
  handled = handled + 2000 + #item
  for _, part in ipairs(data or {}) do handled = handled + #part end
  return data, cancelled
end

local function note_missing(queue, id)
  missing[#missing + 1] = {queue = queue, id = id:sub(1, 256)}
  call('HINCRBY', P .. 'missing', queue, 1)
end

local function failed_call(answer) return type(answer) == 'table' and answer.err end

-- The element that is `index` places from the front of a list. Nothing, too, if the key is not a list.
local function element(list, index)
  local item = redis.pcall('LINDEX', list, framework.pop == 'LPOP' and index or -1 - index)
  return not failed_call(item) and item
end

local function pop(queue, list)
  local item = redis.pcall(framework.pop, list)
  if not item or failed_call(item) then return nil end
  call('HINCRBY', P .. 'pulled', queue, 1)
  return item
end

local function paced_prefix(queue) return 'rate_limit:' .. #queue .. ':' .. queue .. ':' end

local function gate_index(gate) return P .. (gate:find('^rate_limit:') and 'paced' or 'gates') end

-- The claim, if this lease owns it; else nil and why: 'taken' by another host, or 'missing'.
local function owned(lease, token)
  local found = call('HMGET', P .. 'claim:' .. token, 'lease', 'queue', 'list', 'started', 'id', 'worker')
  if found[1] ~= lease then
    return nil, call('SISMEMBER', P .. 'taken:' .. lease, token) == 1 and 'taken' or 'missing'
  end
  return {token = token, lease = lease, queue = found[2], list = found[3], started = found[4], id = found[5],
    worker = found[6]}
end

local function item_of(claim) return call('HGET', P .. 'claim:' .. claim.token, 'item') end

-- Strings as one, after their lengths: a client parses that many times faster than a list.
local function packed(strings)
  local lengths = {}
  for i, text in ipairs(strings) do lengths[i] = #text end
  return table.concat(lengths, ' ') .. ';' .. table.concat(strings)
end

-- Record the owner of a job that has left its list or hold. Returns the claim for a reply, or nil if the job is gone.
local function open(lease, token, queue, list, item)
  local data, cancelled = load(item)
  if not data then
    if not cancelled then note_missing(queue, item) end
    return nil
  end
  call('HSET', P .. 'claim:' .. token, 'lease', lease, 'queue', queue, 'list', list, 'item', item)
  call('SADD', P .. 'claims:' .. lease, token)
  call('ZADD', P .. 'running:' .. queue, stamp(now), token)
  return {token = token, queue = queue, list = list, item = blob(item), data = blob(packed(data))}
end

local function close(claim)
  if claim.started then framework.closed(claim) end
  call('UNLINK', P .. 'claim:' .. claim.token)
  call('SREM', P .. 'claims:' .. claim.lease, claim.token)
  call('ZREM', P .. 'running:' .. claim.queue, claim.token)
end

-- The reason of a hold whose record is gone is unknown. Another's count then stands in, so that the total stays right.
local function uncount(queue, reason)
  for _, each in ipairs({reason, unpack(REASONS)}) do
    local field = each .. ':' .. queue
    local left = call('HINCRBY', P .. 'held', field, -1)
    if left <= 0 then call('HDEL', P .. 'held', field) end
    if left >= 0 then return end
  end
end

-- `terms` has id, name, reason, since, and one of due and gate unless the reason is fast_lane. With `last`, the job
-- joins the end of its line whatever its `since`.
local function hold(queue, list, item, terms)
  local id, gate = terms.id, terms.gate
  -- Celery lets two messages carry one id.
  if call('EXISTS', P .. 'hold:' .. id) == 1 then id = id .. '#' .. call('HINCRBY', P .. 'serial', 'hold', 1) end
  if terms.reason == 'rate_limit' then gate = paced_prefix(queue) .. terms.name end
  local line, since = P .. (gate and 'gate:' .. gate or 'lane:' .. list), math.min(terms.since or now, now)
  if terms.due then
    -- A revoked job goes to a worker at once, to be dropped before the revocation lapses.
    call('ZADD', P .. 'due:' .. queue, stamp(call('ZSCORE', P .. 'revoked', terms.id) and now or terms.due), id)
  else
    local last = terms.last and call('ZRANGE', line, -1, -1, 'WITHSCORES')[2]
    call('ZADD', line, stamp(last and math.max(since, last + 2e-6) or since), id)
  end
  if gate then
    call('ZADD', P .. 'blocked:' .. queue, stamp(since), id)
    call('ZADD', gate_index(gate), 'LT', terms.reason == 'rate_limit' and 0 or stamp(now + (terms.check_in or 0)), gate)
  end
  call('HSET', P .. 'hold:' .. id, 'queue', queue, 'list', list, 'item', item, 'name', terms.name,
    'reason', terms.reason, 'since', stamp(since), 'gate', gate or '')
  call('HINCRBY', P .. 'held', terms.reason .. ':' .. queue, 1)
  framework.held(queue, item, terms.reason)
end

-- Clear up after a hold whose record was evicted or deleted. One at a gate is in two lines, and counts once.
local function drop_missing(queue, line, id)
  handled = handled + 2000
  local kind = line:match('^%a+', #P + 1)
  local here, blocked = call('ZREM', line, id), call('ZREM', P .. 'blocked:' .. queue, id)
  if blocked == 0 and (here == 0 or kind == 'gate') then return end
  uncount(queue, kind == 'lane' and 'fast_lane' or 'countdown')
  note_missing(queue, id)
end

-- A hold of `queue` that `line` names, or nil if its record is gone.
local function held(queue, line, id)
  local record = fields(call('HGETALL', P .. 'hold:' .. id))
  if not record.item then return drop_missing(queue, line, id) end
  record.id = id
  return record
end

local function unhold(record)
  local id = record.id
  call('UNLINK', P .. 'hold:' .. id)
  call('ZREM', P .. 'due:' .. record.queue, id)
  call('ZREM', P .. 'lane:' .. record.list, id)
  if record.gate ~= '' then
    call('ZREM', P .. 'gate:' .. record.gate, id)
    call('ZREM', P .. 'woken:' .. record.gate, id)
  end
  call('ZREM', P .. 'blocked:' .. record.queue, id)
  uncount(record.queue, record.reason)
end

-- False if something else has taken the list's key. The caller must then keep the job.
local function push(command, queue, list, item)
  if not load(item) then return true end -- it was cancelled or has expired meanwhile
  if failed_call(redis.pcall(command, list, item)) then return false end
  framework.queued(queue, item)
  call('HINCRBY', P .. 'pulled', queue, -1)
  return true
end

local function requeue(command, claim)
  local item = item_of(claim)
  if claim.started then item = framework.again(item) end
  if not push(command, claim.queue, claim.list, item) then
    hold(claim.queue, claim.list, item, {id = claim.id or claim.token, name = 'unknown', reason = 'backoff', due = now})
  end
  close(claim)
end
