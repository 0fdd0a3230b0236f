-- End a claim whose job needs nothing more from us. ARGV: lease, token.
writes()
local claim, why = owned(ARGV[3], ARGV[4])
if not claim then return why end
close(claim)
return 'ok'
