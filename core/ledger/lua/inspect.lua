-- A claim in full, and what the framework keeps beside its element. ARGV: token.
local flat = call('HGETALL', P .. 'claim:' .. ARGV[3])
return {flat, #flat > 0 and framework.load(fields(flat).item) or {}}
