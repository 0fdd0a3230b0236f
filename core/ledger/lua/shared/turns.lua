-- Lines in which jobs with different values take turns. A job's value is its `fair_by` or its downstream's `per`, and
-- its order is when it left the framework's list. A score in such a line is not a time: it rises by one for each round.
--   turns:LIST        sorted set: holds that wait only for their turn. Claims take from it before the list.
--   rounds:LINE       the score of the latest value to join the line; it exists while the line goes by turns
--   value:LINE VALUE  sorted set: the holds of one value in that line -> order
--   backlog:QUEUE     sorted set: value -> how many holds have it
local TIE = 2e-6 -- the least difference that a score keeps

local function rounds_key(line) return P .. 'rounds:' .. line:sub(#P + 1) end
local function value_key(line, value) return P .. 'value:' .. #line .. ':' .. line:sub(#P + 1) .. ' ' .. value end

-- The score in the line of the first hold that a range of `own` finds, if it finds one.
local function score_of_neighbour(line, own, command, from, to)
  while true do
    local id = call(command, own, from, to, 'LIMIT', 0, 1)[1]
    local score = id and call('ZSCORE', line, id)
    if score or not id then return tonumber(score) end
    call('ZREM', own, id) -- its record was evicted or deleted
  end
end

-- Without `order`, the job has only now left the list. Returns its order.
local function join_turns(line, id, value, order)
  local own, before, after = value_key(line, value), nil, nil
  if order then
    before = score_of_neighbour(line, own, 'ZREVRANGEBYSCORE', order, '-inf')
    after = score_of_neighbour(line, own, 'ZRANGEBYSCORE', '(' .. order, '+inf')
  else
    local newest = call('ZRANGE', own, -1, -1, 'WITHSCORES')
    order = stamp(math.max(now, (newest[2] or 0) + TIE))
    before = newest[1] and call('ZSCORE', line, newest[1])
  end
  local score
  if after then -- it has come back, or was overtaken on its way here
    score = before and before + math.min(1e-3, (after - before) / 2) or after - 0.5
  elseif before then
    score = before + 1
  else -- a new value goes to the end of this round, and after those that were new before it
    local head = call('ZRANGE', line, 0, 0, 'WITHSCORES')[2]
    score = math.max((head or now) + 0.999, (head and call('GET', rounds_key(line)) or 0) + TIE)
    call('SET', rounds_key(line), stamp(score))
  end
  call('ZADD', line, stamp(score), id)
  call('ZADD', own, order, id)
  return order
end

-- Holds whose records were evicted or deleted would leave these keys behind for ever.
local function clear_up_if_empty(queue, line, ...)
  if call('EXISTS', line) == 1 then return end
  call('UNLINK', rounds_key(line), ...)
  if call('EXISTS', P .. 'blocked:' .. queue) == 0 then call('UNLINK', P .. 'backlog:' .. queue) end
end

local function leave_turns(queue, line, id, value)
  call('ZREM', line, id)
  call('ZREM', value_key(line, value), id)
  clear_up_if_empty(queue, line, value_key(line, value))
end

local function count_backlog(queue, value, change)
  local key = P .. 'backlog:' .. queue
  if value ~= '' and tonumber(call('ZINCRBY', key, change, value)) <= 0 then call('ZREM', key, value) end
end
