-- Move the holds that only a pool would take to the front of the framework's lists, where no pool serves the queue.
-- ARGV: queue, then its lists. Replies: moved, and due_in, the seconds until the next hold is due.
local queue, moved = ARGV[3], 0

-- No claim ever reads this line, so a hold whose record is gone would count as waiting for ever.
local blocked = P .. 'blocked:' .. queue
while not spent() do
  local id = call('ZRANGE', blocked, 0, 0)[1]
  if not id or call('EXISTS', P .. 'hold:' .. id) == 1 then break end
  writes()
  drop_missing(queue, blocked, id)
end
if tonumber(call('ZSCORE', P .. 'served', queue) or 0) > now then return reply({moved = 0}) end

-- From the line's end, so that batch after batch at the front comes out in order.
local function empty(line, limit)
  while not spent() do
    local id = call('ZREVRANGEBYSCORE', line, limit, '-inf', 'LIMIT', 0, 1)[1]
    if not id then return end
    writes()
    local record = held(queue, line, id)
    if record then
      if not push(framework.front, queue, record.list, record.item) then return end
      unhold(record)
      moved = moved + 1
    end
  end
end

for i = 4, #ARGV do
  empty(P .. 'turns:' .. ARGV[i], '+inf')
  empty(P .. 'lane:' .. ARGV[i], '+inf')
end
local prefix = paced_prefix(queue)
for _, gate in ipairs(call('ZRANGEBYLEX', P .. 'paced', '[' .. prefix, '(' .. prefix .. '\255')) do
  empty(P .. 'gate:' .. gate, '+inf')
  if not spent() and call('EXISTS', P .. 'gate:' .. gate) == 0 then
    writes()
    call('ZREM', P .. 'paced', gate)
  end
end
empty(P .. 'due:' .. queue, NOW)

local next_due = call('ZRANGEBYSCORE', P .. 'due:' .. queue, '(' .. NOW, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
return reply({moved = moved, due_in = spent() and 0 or next_due and next_due - now})
