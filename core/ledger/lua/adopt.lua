-- Take over the claims of a lease that ran out. ARGV: our lease, its length, the other lease.
-- Replies: tokens, and claims_gone.
writes()
local lease, other = ARGV[3], ARGV[5]
local deadline = call('ZSCORE', P .. 'leases', other)
if not deadline or tonumber(deadline) > now then return reply({tokens = {}}) end
local tokens, claims, claims_gone = {}, claims_of(other)
for i, claim in ipairs(claims) do
  local token = claim.token
  tokens[i] = token
  call('HSET', P .. 'claim:' .. token, 'lease', lease)
  call('SADD', P .. 'claims:' .. lease, token)
  call('SREM', P .. 'taken:' .. lease, token)
  call('SADD', P .. 'taken:' .. other, token)
end
call('EXPIRE', P .. 'taken:' .. other, 7 * 86400)
call('DEL', P .. 'claims:' .. other)
call('ZREM', P .. 'leases', other)
call('HDEL', P .. 'lease_lengths', other)
if #tokens > 0 then keep_lease(lease, ARGV[4]) end
return reply({tokens = tokens, claims_gone = claims_gone})
