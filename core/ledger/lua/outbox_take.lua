-- Take the outbox's next messages, which no other sender then sees for a while. ARGV: for how many seconds.
-- Replies: messages, each with id, queue and item.
local outbox, messages = P .. 'outbox', {}
-- After Redis's clock has stepped back, a dead sender's messages would wait for as long as the step.
for _, id in ipairs(call('ZRANGEBYSCORE', outbox, stamp(now + ARGV[3] + 1), '+inf', 'LIMIT', 0, 200)) do
  writes()
  call('ZADD', outbox, stamp(now + ARGV[3]), id)
end
for _, id in ipairs(call('ZRANGEBYSCORE', outbox, '-inf', NOW, 'LIMIT', 0, 200)) do
  if spent() then break end
  writes()
  local entry = call('HGET', P .. 'outbox_items', id)
  if entry then
    local length, from = entry:match('^(%d+):()')
    call('ZADD', outbox, stamp(now + ARGV[3]), id)
    messages[#messages + 1] = {id = id, queue = entry:sub(from, from + length - 1), item = blob(entry:sub(from + length))}
    handled = handled + 2000 + #entry
  else
    call('ZREM', outbox, id)
  end
end
return reply({messages = messages})
