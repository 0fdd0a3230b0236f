-- Put a job in a hold. ARGV: lease, token, the terms as JSON, and for a job with no claim: queue, list, item.
writes()
local terms = cjson.decode(ARGV[5])
if ARGV[4] == '' then
  -- There is no lease; its place has a word that makes the call safe to repeat when its reply is lost.
  if ARGV[3] == '' or call('SET', P .. 'holding:' .. ARGV[3], 1, 'NX', 'EX', 120) then
    hold(ARGV[6], ARGV[7], ARGV[8], terms)
  end
  return 'ok'
end
local claim, why = owned(ARGV[3], ARGV[4])
if not claim then return why end
if terms.reason == 'rate_limit' or terms.reason == 'fast_lane' then terms.value = claim.value end -- a pool reads none
terms.order = claim.order or call('ZSCORE', P .. 'running:' .. claim.queue, claim.token)
hold(claim.queue, claim.list, item_of(claim), terms)
if claim.started then call('HINCRBY', P .. 'started', claim.queue, -1) end
close(claim)
return 'ok'
