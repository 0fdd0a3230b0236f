-- End a claim that has not started, and keep its job at the front for the sorter. ARGV: lease, token.
writes()
local claim, why = owned(ARGV[3], ARGV[4])
if not claim then return why end
requeue(framework.front, claim)
leave_to_sorter(claim.queue, claim.list)
return 'ok'
