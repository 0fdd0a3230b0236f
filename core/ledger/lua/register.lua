-- Record that this ledger exists, even on a full Redis, which a fleet must be able to start on.
-- ARGV: the namespace, the format, and the ledger's entry.
writes()
call('SET', ARGV[3] .. ':format', ARGV[4], 'NX')
call('HSET', ARGV[3] .. ':ledgers', P, ARGV[5])
