-- Remove a batch of failed jobs that the framework has let expire, or that are past a limit.
-- ARGV: retention, most jobs, most bytes or ''. Returns 1 if there may be more.
writes()
local lapsed = call('ZRANGEBYSCORE', F .. 'lapsing', '-inf', stamp(now - 0.01), 'LIMIT', 0, 50)
for _, id in ipairs(lapsed) do
  drop_if_gone(id)
  call('ZREM', F .. 'lapsing', id)
end
return (#lapsed == 50 or trim(tonumber(ARGV[3]), tonumber(ARGV[4]), max_bytes(ARGV[5]))) and 1 or 0
