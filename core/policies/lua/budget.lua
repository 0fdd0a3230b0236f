-- Retry budgets. A budget is {gate, ratio, floor, max_hold}, and its keys start with its gate:
--   GATEbalances     hash: job class -> "retries time"; the field '' is the part that all classes share
--   GATEturns        sorted set: the classes that wait for the shared part, in turn
--   GATEcounts:MIN   hash: first, retries, refused, in one minute
--
-- Half of what a first attempt earns is its class's own, so a broken class cannot spend it. The other
-- half and the floor are shared, and go round the waiting classes one retry at a time.
local SAVED, FADE, REFUND = 5, 10, 2
local ONE = 1 - 1e-6 -- five times 0.2 must be a whole retry

local function balance(budget, name)
  local text = call('HGET', P .. budget.gate .. 'balances', name)
  local floor = name == '' and budget.floor or 0
  local burst = floor > 0 and math.max(1, floor) or 0
  if not text then return burst end
  local amount, at = string.match(text, '(%S+) (%S+)')
  local elapsed = math.max(0, now - at)
  amount = tonumber(amount)
  -- Beyond a few retries savings fade within seconds, or a good hour would pay for a storm.
  local kept = math.max(SAVED, burst)
  if amount > kept then return kept + (amount - kept) * math.exp(-elapsed / FADE) end
  return math.max(amount, math.min(burst, amount + floor * elapsed))
end

local function add(budget, name, change)
  local key, amount = P .. budget.gate .. 'balances', math.max(0, balance(budget, name) + change)
  call('HSET', key, name, string.format('%.9f %.6f', amount, now))
  call('EXPIRE', key, 86400)
  return amount
end

local function count(budget, what)
  local key = P .. budget.gate .. 'counts:' .. math.floor(now / 60)
  if call('HINCRBY', key, what, 1) == 1 then call('EXPIRE', key, 180) end
end

local function take_turns(budget)
  while balance(budget, '') >= ONE do
    local name = call('ZPOPMIN', P .. budget.gate .. 'turns')[1]
    if not name then return end
    add(budget, '', -1)
    add(budget, name, 1)
    announce(budget.gate .. name)
  end
end

local function await_turn(budget, name)
  call('ZADD', P .. budget.gate .. 'turns', 'NX', stamp(now), name)
  call('EXPIRE', P .. budget.gate .. 'turns', 3600)
end

-- How many retries a class may start, and the seconds until the floor adds one.
local function budget_room(budget, name)
  take_turns(budget)
  local own, shared = balance(budget, name), balance(budget, '')
  local next_up = call('ZRANGE', P .. budget.gate .. 'turns', 0, 0)[1]
  local room = math.floor(own + ((not next_up or next_up == name) and shared or 0) + 1 - ONE)
  return room, budget.floor > 0 and (1 - shared % 1) / budget.floor or nil
end

local function pay(budget, name)
  local own = math.min(1, balance(budget, name))
  add(budget, name, -own)
  if own < ONE then
    add(budget, '', own - 1)
    call('ZREM', P .. budget.gate .. 'turns', name)
  end
  count(budget, 'retries')
end

local function credit(budget, name, amount)
  local whole = add(budget, name, amount) >= ONE
  if whole and call('ZREM', P .. budget.gate .. 'turns', name) == 1 then announce(budget.gate .. name) end
end

local function earn(budget, name)
  credit(budget, name, budget.ratio / 2)
  add(budget, '', budget.ratio / 2)
  take_turns(budget)
  count(budget, 'first')
end

-- A retry that succeeds pays for two more, so a held backlog drains ever faster once the outage is over.
local function refund(budget, name)
  add(budget, name, REFUND)
  announce(budget.gate .. name)
end
