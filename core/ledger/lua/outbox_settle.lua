-- Remove messages from the outbox, or say when they may next be sent. ARGV: the seconds until then or 'done', and their ids.
writes()
if ARGV[3] == 'done' then
  call('ZREM', P .. 'outbox', unpack(ARGV, 4))
  call('HDEL', P .. 'outbox_items', unpack(ARGV, 4))
else
  local at = tonumber(ARGV[3]) > 0 and stamp(now + ARGV[3]) or 0
  for i = 4, #ARGV do call('ZADD', P .. 'outbox', 'XX', at, ARGV[i]) end
end
