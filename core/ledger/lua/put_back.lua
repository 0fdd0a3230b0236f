-- End a claim and return its job to the queue. ARGV: lease, token, 'front' or 'back', and '1' if it has not run
-- although its claim may say so.
writes()
local claim, why = owned(ARGV[3], ARGV[4])
if not claim then return why end
requeue(framework[ARGV[5]], claim, ARGV[6] == '1')
return 'ok'
