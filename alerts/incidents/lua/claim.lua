-- Take or extend the turn to send an outbox's first notification.
-- Arguments: the outbox (a list), the sender, the turn's length in ms.
-- <outbox>:turn holds '<sender or "pause"> <its length in ms>'.
-- Returns the notification; or the ms left of another's turn or of a pause; or nil if the outbox is empty.
local outbox, sender, length = ARGV[1], ARGV[2], ARGV[3]
local turn = outbox .. ':turn'

local notification = redis.call('LINDEX', outbox, 0)
if not notification then return nil end
local holder, longest = string.match(redis.call('GET', turn) or '', '^(%S+) ?(%d*)')
if holder and holder ~= sender then
  -- More is left than the turn was long only if Redis's clock went back.
  if longest ~= '' and redis.call('PTTL', turn) > tonumber(longest) then redis.call('PEXPIRE', turn, longest) end
  return redis.call('PTTL', turn)
end
redis.call('DEL', outbox .. ':none') -- A full Redis refuses a script only until its first write.
redis.call('SET', turn, sender .. ' ' .. length, 'PX', length)
return notification
