-- End a lease. Claims that it still has go to the first host that looks. ARGV: lease.
writes()
if call('EXISTS', P .. 'claims:' .. ARGV[3]) == 1 then
  call('ZADD', P .. 'leases', 0, ARGV[3])
else
  call('ZREM', P .. 'leases', ARGV[3])
  call('HDEL', P .. 'lease_lengths', ARGV[3])
  if call('EXISTS', P .. 'leases') == 0 then call('DEL', P .. 'served') end
end
