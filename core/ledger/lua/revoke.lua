-- Remember that jobs are revoked. ARGV: for how many seconds, then their ids.
writes()
local key = P .. 'revoked'
call('ZREMRANGEBYSCORE', key, '-inf', NOW)
for i = 4, #ARGV do
  local queue = call('HGET', P .. 'hold:' .. ARGV[i], 'queue')
  -- A held job goes to a worker now, which drops it the framework's way. Its queue may be paused for long.
  if queue then call('ZADD', P .. 'due:' .. queue, NOW, ARGV[i]) end
  call('ZADD', key, 'GT', stamp(now + (queue and 30 * 86400 or ARGV[3])), ARGV[i])
end
call('ZREMRANGEBYRANK', key, 0, -100001)
