-- Move due holds to the front of the framework's lists, where no supervisor serves the queue.
-- ARGV: queue, then its lists. Returns how many, and the seconds until the next is due.
local queue = ARGV[3]
if call('EXISTS', P .. 'served:' .. queue) == 1 then return {0, false} end
local ids = call('ZRANGEBYSCORE', P .. 'due:' .. queue, '-inf', stamp(now), 'LIMIT', 0, 500)
for i = 4, #ARGV do
  -- From the lane's end, so that batch after batch at the front comes out in order.
  for _, id in ipairs(call('ZRANGE', P .. 'lane:' .. ARGV[i], -500, -1)) do ids[#ids + 1] = id end
end
if #ids > 0 then writes() end
for i = #ids, 1, -1 do
  local record = unhold(ids[i])
  if record then push(framework.front, queue, record.list, record.item) end
end
local next_due = call('ZRANGE', P .. 'due:' .. queue, 0, 0, 'WITHSCORES')[2]
return {#ids, next_due and stamp(next_due - now) or false}
