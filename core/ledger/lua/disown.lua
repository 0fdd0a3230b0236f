-- Give up one claim, for the first supervisor that looks to recover. Its worker, if it has one, is refused from here on.
-- ARGV: lease, token, and the pid that the claim was seen with ('' if it had not started).
writes()
local lease, token = ARGV[3], ARGV[4]
local key = P .. 'claim:' .. token
if not owned(lease, token) or (call('HGET', key, 'pid') or '') ~= ARGV[5] then return end
-- It moves to a lease of its own, which has run out.
call('HSET', key, 'lease', token)
call('SMOVE', P .. 'claims:' .. lease, P .. 'claims:' .. token, token)
call('ZADD', P .. 'leases', 0, token)
call('SADD', P .. 'taken:' .. lease, token)
call('EXPIRE', P .. 'taken:' .. lease, 7 * 86400)
