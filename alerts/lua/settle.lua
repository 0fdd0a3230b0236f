-- End a turn at an outbox. Without an error, the letter was dealt with and goes.
-- Arguments: the outbox, the sender, the letter's id, the pause before the next turn in ms,
-- the hash of errors, this outbox's field in it, the error or '', the hash's lifetime in seconds.
local outbox, sender, id, pause, errors, field, problem, lifetime = unpack(ARGV)
local turn = outbox .. ':turn'

if problem == '' then
  local first = redis.call('LINDEX', outbox, 0)
  if first and cjson.decode(first).id == id then redis.call('LPOP', outbox) end
  redis.call('HDEL', errors, field)
else
  redis.call('HSET', errors, field, problem)
  redis.call('EXPIRE', errors, lifetime)
end
local holder = redis.call('GET', turn)
if not holder or holder == sender then redis.call('SET', turn, 'pause', 'PX', pause) end
