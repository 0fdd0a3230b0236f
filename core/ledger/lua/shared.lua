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
--   blocked:QUEUE    the same holds by queue, and rate-limited ones: they count as waiting
--   gates            sorted set: gate -> when to look at it next
--   woken:GATE       sorted set: holds let through a gate and not claimed yet
--   held             hash: "REASON:QUEUE" -> count
--   served:QUEUE     present while a supervisor serves the queue
--   lease_lengths    hash: lease -> seconds
--   revoked          sorted set: job id -> when the revocation lapses
--   crashes:ID       how often a job has taken its process down
--
-- The dialect defines the table `framework`:
--   pop, front, back                     the commands that take from a list and add to its two ends
--   one_job_per_id                       whether an id names one job, and not perhaps several messages
--   head(list, count)                    the next elements, in the order they would be taken
--   suspended()                          whether the framework's own switch stops all workers
--   load(item)                           what a worker needs beside the element; nil if the job is gone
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

local function keep_lease(lease, ttl) call('ZADD', P .. 'leases', 'GT', stamp(now + ttl), lease) end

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

local function open(lease, token, queue, list, item)
  call('HSET', P .. 'claim:' .. token, 'lease', lease, 'queue', queue, 'list', list, 'item', item)
  call('SADD', P .. 'claims:' .. lease, token)
  call('ZADD', P .. 'running:' .. queue, stamp(now), token)
end

-- Strings as one, after their lengths: a client parses that many times faster than a list.
local function packed(strings)
  local lengths = {}
  for i, text in ipairs(strings) do lengths[i] = #text end
  return table.concat(lengths, ' ') .. ';' .. table.concat(strings)
end

local function close(claim)
  if claim.started then framework.closed(claim) end
  call('UNLINK', P .. 'claim:' .. claim.token)
  call('SREM', P .. 'claims:' .. claim.lease, claim.token)
  call('ZREM', P .. 'running:' .. claim.queue, claim.token)
end

local function count_held(reason, queue, change)
  local field = reason .. ':' .. queue
  if call('HINCRBY', P .. 'held', field, change) <= 0 then call('HDEL', P .. 'held', field) end
end

local function push(command, queue, list, item)
  if not framework.load(item) then return end -- it was cancelled or has expired meanwhile
  framework.queued(queue, item)
  call(command, list, item)
  call('HINCRBY', P .. 'pulled', queue, -1)
end

local function requeue(command, claim)
  local item = item_of(claim)
  push(command, claim.queue, claim.list, claim.started and framework.again(item) or item)
  close(claim)
end

-- `terms` has id, name, reason, since, and one of due and gate unless the reason is fast_lane.
local function hold(queue, list, item, terms)
  local id = terms.id
  -- Celery lets two messages carry one id.
  if call('EXISTS', P .. 'hold:' .. id) == 1 then id = id .. '#' .. call('HINCRBY', P .. 'serial', 'hold', 1) end
  local since = math.min(terms.since or now, now)
  if terms.gate then
    call('ZADD', P .. 'gate:' .. terms.gate, stamp(since), id)
    call('ZADD', P .. 'blocked:' .. queue, stamp(since), id)
    call('ZADD', P .. 'gates', 'LT', stamp(now + (terms.check_in or 0)), terms.gate)
  elseif terms.due then
    -- A revoked job goes to a worker at once, to be dropped before the revocation lapses.
    call('ZADD', P .. 'due:' .. queue, stamp(call('ZSCORE', P .. 'revoked', terms.id) and now or terms.due), id)
    if terms.reason == 'rate_limit' then call('ZADD', P .. 'blocked:' .. queue, stamp(since), id) end
  else
    local last = call('ZRANGE', P .. 'lane:' .. list, -1, -1, 'WITHSCORES')[2]
    call('ZADD', P .. 'lane:' .. list, stamp(last and math.max(since, last + 2e-6) or since), id)
  end
  call('HSET', P .. 'hold:' .. id, 'queue', queue, 'list', list, 'item', item, 'name', terms.name,
    'reason', terms.reason, 'since', stamp(since), 'gate', terms.gate or '')
  count_held(terms.reason, queue, 1)
  framework.held(queue, item, terms.reason)
end

-- Remove a hold from wherever it waits, and return it.
local function unhold(id)
  local record = fields(call('HGETALL', P .. 'hold:' .. id))
  if not record.item then return nil end
  call('UNLINK', P .. 'hold:' .. id)
  call('ZREM', P .. 'due:' .. record.queue, id)
  call('ZREM', P .. 'lane:' .. record.list, id)
  if record.gate ~= '' then
    call('ZREM', P .. 'gate:' .. record.gate, id)
    call('ZREM', P .. 'woken:' .. record.gate, id)
  end
  call('ZREM', P .. 'blocked:' .. record.queue, id)
  count_held(record.reason, record.queue, -1)
  return record
end
