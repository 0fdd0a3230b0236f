-- A claim in full, and what the framework keeps beside its element. ARGV: token. Replies: its fields, if it exists.
local claim = fields(call('HGETALL', P .. 'claim:' .. ARGV[3]))
if claim.item then claim.item, claim.data = blob(claim.item), blob(packed(load(claim.item) or {})) end
return reply(claim)
