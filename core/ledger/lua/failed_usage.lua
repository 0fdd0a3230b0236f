-- What the failed list takes up. ARGV: most bytes or ''. Returns the bound, how many await a person, and the totals.
local awaiting = call('ZCARD', F .. 'by:reason:crashed') + call('ZCARD', F .. 'by:reason:in_doubt')
return {max_bytes(ARGV[3]), awaiting, call('HGETALL', F .. 'totals')}
