-- Take the turn to send an outbox's first letter.
-- Arguments: the outbox (a list; its turn is at <outbox>:turn), the sender, the turn's length in ms.
-- Returns the letter; or the ms left of another's turn or of a pause; or nil if the outbox is empty.
local outbox, sender, length = ARGV[1], ARGV[2], ARGV[3]
local turn = outbox .. ':turn'

local letter = redis.call('LINDEX', outbox, 0)
if not letter then return nil end
local holder = redis.call('GET', turn)
if holder and holder ~= sender then return redis.call('PTTL', turn) end
redis.call('SET', turn, sender, 'PX', length)
return letter
