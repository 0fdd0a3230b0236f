-- Ending what an attempt holds, and noticing owners that have gone silent.
local BREAK = 2 -- seconds with no script run that count as an outage
local LEAST_PATIENCE = 4 -- a beat, the longest outage that goes unnoticed, and the next beat

local function mark_done(key, ttl, ...)
  call('HSET', P .. 'key:' .. key, 'state', 'done', ...)
  call('PEXPIRE', P .. 'key:' .. key, millis(ttl))
end

local function note_place(place)
  call('SADD', P .. 'places', place)
  call('EXPIRE', P .. 'places', KEEP)
end

-- Returns whether the grant's key is in doubt because of it.
local function end_key(grant, ending, result)
  local name = P .. 'key:' .. grant.key
  local record = hash(name)
  local mine = record.token == grant.token
  if ending == 'success' then
    -- Whoever has the key by now, the work has been done.
    if record.state ~= 'done' or record.presumed or mine then
      call('DEL', name)
      mark_done(grant.key, grant.ttl, 'token', grant.token, 'id', grant.id)
      if grant.fingerprint then call('HSET', name, 'fingerprint', grant.fingerprint) end
      if result then keep_result(grant, result) end
    end
  elseif not mine or record.state == 'done' then
    return false
  elseif ending == 'error' or grant.on_doubt == 'rerun' then
    call('DEL', name)
  else
    call('HSET', name, 'state', 'doubt')
    call('PEXPIRE', name, millis(KEEP + grant.ttl))
  end
  announce('key:' .. grant.key)
  return ending == 'cut_off' and grant.on_doubt ~= 'rerun'
end

-- Returns the key that is left in doubt: the attempt's own, or else that of a step it was in.
local function finish(token, ending, result, unwitnessed)
  local doubted = false
  if ending == 'cut_off' then
    for _, step in ipairs(call('SMEMBERS', P .. 'steps:' .. token)) do doubted = finish(step, ending) or doubted end
  end
  local text = call('GET', P .. 'grant:' .. token)
  if not text then return doubted end
  local grant = cjson.decode(text)
  call('SREM', P .. 'owned:' .. grant.owner, token)
  for _, limit in ipairs(grant.gates) do
    if call('SREM', P .. 'holders:' .. limit.gate, token) == 1 then announce(limit.gate) end
  end
  if grant.key and end_key(grant, ending, result) then doubted = grant.key end
  if grant.place and unwitnessed then
    call('HSET', P .. 'orphans:' .. grant.place, token, doubted or '')
    call('EXPIRE', P .. 'orphans:' .. grant.place, KEEP)
    note_place(grant.place)
  elseif grant.place then
    call('DEL', P .. 'receipt:' .. token)
  end
  if ending == 'success' and grant.charged then
    for _, budget in ipairs(grant.budgets) do refund(budget, grant.name) end
  end
  if ending == 'cut_off' and grant.key then
    -- The grant stays, for a holder that was only thought dead and for whoever lists the job.
    call('EXPIRE', P .. 'grant:' .. token, 7 * 86400)
  else
    call('DEL', P .. 'grant:' .. token)
    if grant.parent then call('SREM', P .. 'steps:' .. grant.parent, token) end
  end
  return doubted
end

local function keep_alive(owner, seconds)
  seconds = math.max(seconds, LEAST_PATIENCE)
  call('ZADD', P .. 'owners', stamp(now + seconds), owner)
  call('HSET', P .. 'patience', owner, seconds)
  call('EXPIRE', P .. 'owners', KEEP)
  call('EXPIRE', P .. 'patience', KEEP)
end

-- An owner is dead only if it stayed silent for all its patience while Redis was there to hear it.
local function reap()
  local contact = hash(P .. 'contact')
  local since = contact.last and math.abs(now - contact.last) <= BREAK and contact.since or stamp(now)
  call('HSET', P .. 'contact', 'last', stamp(now), 'since', since)
  call('EXPIRE', P .. 'contact', 60)
  for _, owner in ipairs(call('ZRANGEBYSCORE', P .. 'owners', '-inf', stamp(now), 'LIMIT', 0, 100)) do
    local tokens = call('SMEMBERS', P .. 'owned:' .. owner)
    if #tokens == 0 or now - since >= tonumber(call('HGET', P .. 'patience', owner) or 0) then
      for _, token in ipairs(tokens) do finish(token, 'cut_off', nil, true) end
      call('DEL', P .. 'owned:' .. owner)
      call('ZREM', P .. 'owners', owner)
      call('HDEL', P .. 'patience', owner)
    end
  end
end
