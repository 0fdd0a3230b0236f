-- Leases, and opening and closing the claims that they own.
--   leases           sorted set: lease -> the time it runs out
--   lease_lengths    hash: lease -> seconds
--   claims:LEASE     set of the tokens that a lease owns
--   taken:LEASE      set of the tokens that were taken from it
--   claim:TOKEN      hash: lease, queue, list, item; the value and order of its hold; and from its start id, name,
--                    crash_limit, guarded, pid
--   running:QUEUE    sorted set: token -> time claimed
--   started          hash: queue -> how many jobs supervisors have started
--   sorting:QUEUE    one of its lists, which pools leave alone for a moment
--   crashes:ID       how often a job has taken its process down

local function keep_lease(lease, ttl) call('ZADD', P .. 'leases', stamp(now + ttl), lease) end

-- The claim, if this lease owns it; else nil and why: 'taken' by another host, or 'missing'.
local function owned(lease, token)
  local found = call('HMGET', P .. 'claim:' .. token, 'lease', 'queue', 'list', 'started', 'id', 'worker', 'value', 'order',
    'name')
  if found[1] ~= lease then
    return nil, call('SISMEMBER', P .. 'taken:' .. lease, token) == 1 and 'taken' or 'missing'
  end
  return {token = token, lease = lease, queue = found[2], list = found[3], started = found[4], id = found[5],
    worker = found[6], value = found[7], order = found[8], name = found[9]}
end

-- A lease's claims, and how many more it had whose record was evicted or deleted. Those are cleared away.
local function claims_of(lease)
  local claims, gone = {}, {}
  for _, token in ipairs(call('SMEMBERS', P .. 'claims:' .. lease)) do
    local claim = owned(lease, token)
    if claim and claim.queue then
      claims[#claims + 1] = claim
    else
      gone[#gone + 1] = token
      call('SREM', P .. 'claims:' .. lease, token)
      if claim then call('DEL', P .. 'claim:' .. token) end -- an earlier release adopted it, and so wrote one field
    end
  end
  if #gone == 0 then return claims end
  -- Only the record knew its queue.
  for _, queues in ipairs({call('HKEYS', P .. 'pulled'), call('ZRANGE', P .. 'served', 0, -1)}) do
    for _, queue in ipairs(queues) do
      local count = call('ZREM', P .. 'running:' .. queue, unpack(gone))
      if count > 0 then call('HINCRBY', P .. 'missing', queue, count) end
    end
  end
  return claims, #gone
end

local function item_of(claim) return call('HGET', P .. 'claim:' .. claim.token, 'item') end

-- For a reply: a list's element, and from there to `last` what the framework keeps beside it.
local function with_job(answer, item, data)
  answer.item = blob(item)
  for _, part in ipairs(data or load(item) or {}) do answer.last = blob(part) end
  return answer
end

-- finish.lua replaces this. Given a claim that is being opened and its job, it may add to the fields of its record.
local function on_open(claim, item, data, record) end

-- Record the owner of a job that has left its list or hold. Returns the claim for a reply, or nil if the job is gone.
local function open(lease, token, queue, list, item, record)
  local data, cancelled = load(item)
  if not data then
    if not cancelled then note_missing(queue, item) end
    return nil
  end
  local claim = {token = token, queue = queue, list = list}
  record = record or {}
  on_open(claim, item, data, record)
  call('HSET', P .. 'claim:' .. token, 'lease', lease, 'queue', queue, 'list', list, 'item', item, unpack(record))
  call('SADD', P .. 'claims:' .. lease, token)
  call('ZADD', P .. 'running:' .. queue, NOW, token)
  return with_job(claim, item, data)
end

local function leave_to_sorter(queue, list) call('SET', P .. 'sorting:' .. queue, list, 'PX', 100) end

-- Whether any of the lines that claims take from exists. Most queues have none, and this is one command.
local function has_lines(queue, lists)
  local lines = {P .. 'due:' .. queue, P .. 'sorting:' .. queue}
  for i, list in ipairs(lists) do lines[2 * i + 1], lines[2 * i + 2] = P .. 'lane:' .. list, P .. 'turns:' .. list end
  return call('EXISTS', unpack(lines)) > 0
end

-- Claim the first hold of a line, unless its score is above `limit`. Returns the claim if there is one, and that score.
local function open_held(lease, token, queue, line, limit)
  local id, score = unpack(call('ZRANGE', line, 0, 0, 'WITHSCORES'))
  local record = id and tonumber(score) <= limit and held(queue, line, id)
  if not record then return nil, tonumber(score) end
  unhold(record)
  local turn = record.value and {'value', record.value, 'order', record.order}
  local claim = open(lease, token, queue, record.list, record.item, turn)
  if claim then
    claim.since, claim.gate, claim.held_for = record.value and record.since or score, record.gate, record.reason
    claim.name = claim.name or record.name
  end
  return claim, tonumber(score)
end

local function close(claim)
  if claim.started then framework.closed(claim) end
  call('UNLINK', P .. 'claim:' .. claim.token)
  call('SREM', P .. 'claims:' .. claim.lease, claim.token)
  call('ZREM', P .. 'running:' .. claim.queue, claim.token)
end

local function requeue(command, claim, unrun)
  local item = item_of(claim)
  if claim.started and unrun then call('HINCRBY', P .. 'started', claim.queue, -1) end
  if claim.started and not unrun then item = framework.again(item) end
  local terms = {id = claim.id or claim.token, name = 'unknown', reason = 'backoff', due = now}
  local keeps_turn = claim.value and command == framework.front -- in the list it would be behind the rest of its value
  if keeps_turn then
    terms.reason, terms.due, terms.value, terms.order, terms.since = 'turn', nil, claim.value, claim.order, tonumber(claim.order)
  end
  if keeps_turn or not push(command, claim.queue, claim.list, item) then hold(claim.queue, claim.list, item, terms) end
  close(claim)
end
