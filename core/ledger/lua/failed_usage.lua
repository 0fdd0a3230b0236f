-- What the failed list takes up. ARGV: most bytes or ''. Replies: max_bytes, awaiting (a person), and totals.
local awaiting = call('ZCARD', F .. 'by:reason:crashed') + call('ZCARD', F .. 'by:reason:in_doubt')
return reply({max_bytes = max_bytes(ARGV[3]), awaiting = awaiting, totals = fields(call('HGETALL', F .. 'totals'))})
