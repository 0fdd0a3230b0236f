-- Take all that an attempt needs, or nothing. ARGV: the request as JSON (see Guards._request),
-- and the receipt to keep if it has a place.
-- Returns {'run'}, {'wait', gate, since}, {'done', result, job id, whether the result was evicted}, {'doubt'},
-- {'mismatch'} or {'spent'}.
local request = cjson.decode(ARGV[3])
local token, name = request.token, request.name

local function earn_all()
  if not request.first then return end
  for _, budget in ipairs(request.budgets) do earn(budget, name) end
end

writes()
if not request.granted then
  earn_all()
  return {'run'}
end

reap()
-- The same request again, because its reply was lost.
if call('SISMEMBER', P .. 'owned:' .. request.owner, token) == 1 then return {'run'} end

local waited_key = P .. 'waited:' .. request.id
local waited = request.parent and {} or hash(waited_key)
local woken_from = request.woken_from or waited.gate
local since = math.min(request.since or now, tonumber(waited.since or now))

-- A job that has waited once goes ahead of all others, or one that needs two gates might never find both open.
local function ahead(gate) return woken_from and 0 or request.ahead[gate] or 0 end

local function answer(...)
  if not request.parent then call('DEL', waited_key) end
  -- It no longer waits, and may not be using the room that it was woken for.
  if woken_from and ... ~= 'run' then announce(woken_from) end
  return {...}
end

local function wait(gate)
  if not request.parent then
    call('HSET', waited_key, 'gate', gate, 'since', stamp(since))
    call('EXPIRE', waited_key, 2 * 86400)
    announce(woken_from ~= gate and woken_from or nil)
  end
  return {'wait', gate, stamp(since)}
end

if request.key then
  local record = hash(P .. 'key:' .. request.key)
  if record.fingerprint and request.fingerprint and record.fingerprint ~= request.fingerprint then
    return answer('mismatch')
  end
  if record.state == 'done' then
    return answer('done', record.result or false, record.presumed and '' or record.id, record.evicted or false)
  end
  if record.state == 'doubt' and request.on_doubt ~= 'rerun' then return answer('doubt') end
  if record.state == 'running' then return wait('key:' .. request.key) end
end

for _, budget in ipairs(request.charged and request.budgets or {}) do
  local gate = budget.gate .. name
  if budget_room(budget, name) <= ahead(gate) then
    await_turn(budget, name)
    if woken_from ~= gate then count(budget, 'refused') end
    if now - since >= budget.max_hold then return answer('spent') end
    return wait(gate)
  end
end

for _, limit in ipairs(request.gates) do
  if limit_room(limit) <= ahead(limit.gate) then return wait(limit.gate) end
end

local function join(set)
  call('SADD', P .. set, token)
  call('EXPIRE', P .. set, KEEP)
end

for _, limit in ipairs(request.gates) do
  join('holders:' .. limit.gate)
  if limit.starts then
    call('ZADD', P .. 'starts:' .. limit.gate, stamp(now), token)
    call('PEXPIRE', P .. 'starts:' .. limit.gate, millis(limit.window))
  end
end
for _, budget in ipairs(request.charged and request.budgets or {}) do pay(budget, name) end
earn_all()
if request.key then
  local key = P .. 'key:' .. request.key
  call('DEL', key)
  call('HSET', key, 'state', 'running', 'token', token, 'id', request.id, 'ttl', request.ttl)
  if request.fingerprint then call('HSET', key, 'fingerprint', request.fingerprint) end
  call('PEXPIRE', key, millis(KEEP + request.ttl))
end
call('SET', P .. 'grant:' .. token, ARGV[3], 'EX', KEEP)
if request.place then call('SET', P .. 'receipt:' .. token, ARGV[4], 'EX', KEEP) end
join('owned:' .. request.owner)
if request.parent then join('steps:' .. request.parent) end
keep_alive(request.owner, tonumber(call('HGET', P .. 'patience', request.owner) or request.lease))
return answer('run')
