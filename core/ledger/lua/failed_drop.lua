-- Drop the entries, found in one index, whose job is no longer in Redis. ARGV: the index, then the ids.
writes()
for i = 4, #ARGV do
  if drop_if_gone(ARGV[i]) then call('ZREM', F .. ARGV[3], ARGV[i]) end
end
