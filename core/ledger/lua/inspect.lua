-- A claim in full, and what the framework keeps beside its element. ARGV: token. Replies: its fields, if it exists.
local claim = fields(call('HGETALL', P .. 'claim:' .. ARGV[3]))
return reply(claim.item and with_job(claim, claim.item) or claim)
