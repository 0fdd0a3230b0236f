-- An orphan is in the failed list. ARGV: its place, its token. Returns 1 for the first caller.
call('UNLINK', P .. 'receipt:' .. ARGV[4])
return call('HDEL', P .. 'orphans:' .. ARGV[3], ARGV[4])
