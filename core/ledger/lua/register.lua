-- Record that this ledger exists, even on a full Redis, which a fleet must be able to start on.
-- ARGV: the namespace, the format, the ledger's entry, and the hash that it goes in.
writes()
call('SET', ARGV[3] .. ':format', ARGV[4], 'NX')
call('HSET', ARGV[3] .. ':' .. ARGV[6], P, ARGV[5])
