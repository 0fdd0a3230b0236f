-- Let the oldest holds through a gate. ARGV: gate, how many it has room for, seconds until the next look.
-- Replies: woken, how many it let through, and more, whether others wait.
writes()
local gate = ARGV[3]
local line, woken = P .. 'gate:' .. gate, P .. 'woken:' .. gate
-- Holds already on their way will use some of the room. They stop counting after 2 s, so that one
-- that sits in a paused or busy queue does not shut the gate for the others.
call('ZREMRANGEBYSCORE', woken, '-inf', stamp(now - 2))
local room = math.min(tonumber(ARGV[4]) - call('ZCARD', woken), 500)
local found = room > 0 and call('ZPOPMIN', line, room) or {}
for i = 1, #found, 2 do
  local id, key = found[i], P .. 'hold:' .. found[i]
  local queue, list, value, order = unpack(call('HMGET', key, 'queue', 'list', 'value', 'order'))
  if value then -- due holds go first, so many values at their limits would keep all others out
    leave_turns(queue, line, id, value)
    join_turns(P .. 'turns:' .. list, id, value, order)
    call('HSET', key, 'line', P .. 'turns:' .. list)
  elseif queue then
    call('ZREM', P .. 'blocked:' .. queue, id)
    call('ZADD', P .. 'due:' .. queue, found[i + 1], id)
  end
  if queue then call('ZADD', woken, NOW, id) end
end
call('EXPIRE', woken, 60)
local more, index = call('EXISTS', line) == 1, gate_index(gate)
if not more then
  call('ZREM', index, gate)
  call('DEL', rounds_key(line))
elseif index == P .. 'gates' then
  call('ZADD', index, stamp(now + (room == 500 and 0 or ARGV[5])), gate)
end
return reply({woken = #found / 2, more = more})
