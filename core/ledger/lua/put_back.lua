-- End a claim and return its job to the queue. ARGV: lease, token, 'front' or 'back'.
writes()
local claim, why = owned(ARGV[3], ARGV[4])
if not claim then return why end
push(framework[ARGV[5]], claim.queue, claim.list, item_of(claim))
close(claim)
return 'ok'
