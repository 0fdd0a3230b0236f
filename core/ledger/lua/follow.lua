-- Queue a message that follows from a job, once however often this is called, and only for the job's owner.
-- ARGV: lease, token, the message's number within the job, list, item.
writes()
local claim, why = owned(ARGV[3], ARGV[4])
if why == 'taken' then return why end
if not claim or call('HSETNX', P .. 'claim:' .. claim.token, 'sent:' .. ARGV[5] .. ':' .. ARGV[6], 1) == 1 then
  framework.send(ARGV[6], ARGV[7])
end
return 'ok'
