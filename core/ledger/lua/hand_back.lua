-- Give a batch of one line's holds back to the framework, or drop them.
-- ARGV: the queue, the line's key after the prefix, and 'drop' or ''.
-- Replies: moved, more (whether to call again), and refused, the key of a list that is something else now.
writes()
local queue, line, moved = ARGV[3], P .. ARGV[4], 0
while not spent() do
  local id, score = unpack(call('ZRANGE', line, -1, -1, 'WITHSCORES'))
  if not id then return reply({moved = moved}) end
  local record = held(queue, line, id)
  if record then
    handled = handled + 2000 + #record.item
    if ARGV[5] == 'drop' then
      framework.discard(record.queue, record.item)
    elseif ARGV[4]:find('^due:') and tonumber(score) > now then
      framework.schedule(record.queue, record.list, record.item, tonumber(score))
    elseif not push(framework.front, record.queue, record.list, record.item) then
      return reply({moved = moved, refused = record.list})
    end
    unhold(record)
    moved = moved + 1
  end
end
return reply({moved = moved, more = true})
