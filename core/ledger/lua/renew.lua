-- Extend a lease. ARGV: lease, its length, then the queues that it serves.
-- Replies: now, the tokens that it has owned and had taken, claims_gone, and lapsed: for each lease that ran out, how
-- long the caller must have been in touch with Redis before adopting it. deadlines has when each of those ran out.
-- And unknown, if Redis had no record of this lease.
writes()
local lease, ttl = ARGV[3], tonumber(ARGV[4])
keep_lease(lease, ttl)
local unknown = call('HSET', P .. 'lease_lengths', lease, ARGV[4]) == 1 or nil
if ARGV[5] then
  local entries, deadline = {}, stamp(now + ttl)
  for i = 5, #ARGV do entries[2 * i - 9], entries[2 * i - 8] = deadline, ARGV[i] end
  call('ZADD', P .. 'served', unpack(entries))
  call('ZREMRANGEBYSCORE', P .. 'served', '-inf', NOW)
end
for _, counter in ipairs({'pulled', 'started', 'missing'}) do call('EXPIRE', P .. counter, 30 * 86400) end

local tokens, claims, claims_gone = {}, claims_of(lease)
for i, claim in ipairs(claims) do
  tokens[i] = claim.token
  if claim.started then framework.renewed(claim, ttl) end
end

local function length_of(other) return tonumber(call('HGET', P .. 'lease_lengths', other) or ttl) end

-- After Redis's clock has stepped back, a dead host's lease would last for as long as the step.
local ahead = call('ZREVRANGEBYSCORE', P .. 'leases', '+inf', stamp(now + ttl + 1), 'WITHSCORES', 'LIMIT', 0, 20)
for i = 1, #ahead, 2 do
  local length = length_of(ahead[i])
  if tonumber(ahead[i + 1]) > now + length + 1 then keep_lease(ahead[i], length) end
end

local lapsed, deadlines = {}, {}
local found = call('ZRANGEBYSCORE', P .. 'leases', '-inf', NOW, 'WITHSCORES', 'LIMIT', 0, 20)
for i = 1, #found, 2 do
  -- A lease that was given up has the score 0, and nobody need wait for its owner to come back.
  lapsed[found[i]] = tonumber(found[i + 1]) == 0 and 0 or length_of(found[i])
  deadlines[found[i]] = tonumber(found[i + 1])
end
local taken = call('SMEMBERS', P .. 'taken:' .. lease)
return reply({now = NOW, owned = tokens, taken = taken, lapsed = lapsed, claims_gone = claims_gone,
  deadlines = deadlines, unknown = unknown})
