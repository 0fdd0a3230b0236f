-- Give a batch of one line's holds back to the framework, or drop them. Returns how many.
-- ARGV: the line's key after the prefix, and 'drop' or ''.
writes()
local line = P .. ARGV[3]
local found = call('ZRANGE', line, 0, 499, 'REV', 'WITHSCORES')
for i = 1, #found, 2 do
  local record, due = unhold(found[i]), tonumber(found[i + 1])
  call('ZREM', line, found[i])
  if record and ARGV[4] == 'drop' then
    framework.discard(record.queue, record.item)
  elseif record and due > now and record.reason ~= 'fast_lane' then
    framework.schedule(record.queue, record.list, record.item, due)
  elseif record then
    push(framework.front, record.queue, record.list, record.item)
  end
end
return #found / 2
