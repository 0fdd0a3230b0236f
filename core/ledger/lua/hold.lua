-- Put a job in a hold. ARGV: lease, token, the terms as JSON, and for a job with no claim: queue, list, item.
writes()
local terms = cjson.decode(ARGV[5])
if ARGV[4] == '' then
  hold(ARGV[6], ARGV[7], ARGV[8], terms)
  return 'ok'
end
local claim, why = owned(ARGV[3], ARGV[4])
if not claim then return why end
hold(claim.queue, claim.list, item_of(claim), terms)
close(claim)
return 'ok'
