-- Extend a lease. ARGV: lease, its length, then the queues that it serves.
-- Returns the time, the tokens it owns, the tokens taken from it, and the leases that ran out.
writes()
local lease, ttl = ARGV[3], tonumber(ARGV[4])
keep_lease(lease, ttl)
call('HSET', P .. 'lease_lengths', lease, ARGV[4])
for i = 5, #ARGV do call('SET', P .. 'served:' .. ARGV[i], 1, 'PX', math.ceil(ttl * 1000)) end
for _, counter in ipairs({'pulled', 'started'}) do call('EXPIRE', P .. counter, 30 * 86400) end

local tokens = call('SMEMBERS', P .. 'claims:' .. lease)
for _, token in ipairs(tokens) do
  local claim = owned(lease, token)
  if claim and claim.started then framework.renewed(claim, ttl) end
end

local lapsed = {}
local found = call('ZRANGEBYSCORE', P .. 'leases', '-inf', stamp(now), 'WITHSCORES', 'LIMIT', 0, 20)
for i = 1, #found, 2 do
  -- A lease that was given up has the score 0, and nobody need wait for its owner to come back.
  local patience = tonumber(found[i + 1]) == 0 and '0' or call('HGET', P .. 'lease_lengths', found[i]) or ARGV[4]
  lapsed[#lapsed + 1] = {found[i], patience}
end
return {stamp(now), tokens, call('SMEMBERS', P .. 'taken:' .. lease), lapsed}
