-- Move a periodic job's cursor and queue the job in one step, unless another host has moved it since it was read.
--   schedules        hash: an entry's key -> its cursor as JSON
-- ARGV: the entry's key, the cursor as it was read ('' for none), the new one ('' to remove it), the time after which
-- the sender's decision is too old, then the commands that queue the job, each as its word count and its words.
-- The command OUTBOX takes a message for a broker outside Redis.
-- Returns 1 if it did. The cursor goes first: if a command fails, the job is missed and reported, never doubled.
local cursors, entry = P .. 'schedules', ARGV[3]
if (call('HGET', cursors, entry) or '') ~= ARGV[4] or now > tonumber(ARGV[6]) then return 0 end

if ARGV[5] == '' then call('HDEL', cursors, entry) else call('HSET', cursors, entry, ARGV[5]) end
local at = 7
while ARGV[at] do
  if ARGV[at + 1] == 'OUTBOX' then framework.send('', ARGV[at + 2]) else call(unpack(ARGV, at + 1, at + ARGV[at])) end
  at = at + 1 + ARGV[at]
end
return 1
