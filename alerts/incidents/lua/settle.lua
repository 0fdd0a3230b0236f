-- End a turn at an outbox. Without an error, the notification was dealt with and goes; with one, it is stored as it is now.
-- Arguments: the outbox, the sender, the notification, the pause before the next turn in ms,
-- the hash of errors, this outbox's field in it, the error or '', the hash's lifetime in seconds.
local outbox, sender, notification, pause, errors, field, problem, lifetime = unpack(ARGV)
local turn = outbox .. ':turn'

redis.call('DEL', outbox .. ':none') -- A full Redis refuses a script only until its first write.
local first = redis.call('LINDEX', outbox, 0)
local still_first = first and cjson.decode(first).id == cjson.decode(notification).id
if problem == '' then
  if still_first then redis.call('LPOP', outbox) end
  redis.call('HDEL', errors, field)
else
  if still_first then redis.call('LSET', outbox, 0, notification) end
  redis.call('HSET', errors, field, problem)
  redis.call('EXPIRE', errors, lifetime)
end
local holder = string.match(redis.call('GET', turn) or sender, '^%S+')
if holder == sender then redis.call('SET', turn, 'pause ' .. pause, 'PX', pause) end
