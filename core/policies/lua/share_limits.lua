-- Tell whoever opens the gates what this worker's limits are. ARGV: for how many seconds, then each name and its JSON.
writes()
for i = 4, #ARGV, 2 do
  local key = P .. 'limits:' .. ARGV[i]
  call('ZREMRANGEBYSCORE', key, '-inf', stamp(now))
  call('ZADD', key, stamp(now + ARGV[3]), ARGV[i + 1])
  call('EXPIRE', key, ARGV[3])
end
