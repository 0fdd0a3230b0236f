-- Only for a broker outside Redis. The framework's lists are then an inbox, which only supervisors read, and what the
-- framework's own workers must see goes to the broker through the outbox.
--   inboxes          set of the queues whose inbox may have jobs
--   outbox           sorted set: message -> when it may next be sent
--   outbox_items     hash: message -> the length of its queue's name, ':', that name, and the message
--   outbox_signal    list with one element while a sender should look
--   receipts:QUEUE   sorted set; store.lua describes it

-- With '' for `list`, the message itself says where it goes.
function framework.send(list, item)
  local queue = list:sub(#FRAMEWORK_PREFIX + 1)
  -- With the time, since the serial restarts if Redis is wiped.
  local id = string.format('%s-%012d', NOW, call('HINCRBY', P .. 'serial', 'outbox', 1))
  call('HSET', P .. 'outbox_items', id, #queue .. ':' .. queue .. item)
  call('ZADD', P .. 'outbox', 0, id)
  if call('EXISTS', P .. 'outbox_signal') == 0 then call('LPUSH', P .. 'outbox_signal', 1) end
end

function framework.schedule(_, list, item) framework.send(list, item) end

function framework.queued(queue) call('SADD', P .. 'inboxes', queue) end
