-- Move a batch of an inbox's jobs to the outbox, in order. ARGV: queue. Replies: moved, and more.
writes()
local list, moved = FRAMEWORK_PREFIX .. ARGV[3], 0
while not spent() do
  local item = call(framework.pop, list)
  if not item then
    call('SREM', P .. 'inboxes', ARGV[3])
    return reply({moved = moved})
  end
  framework.send(list, item)
  moved, handled = moved + 1, handled + 2000 + #item
end
return reply({moved = moved, more = true})
