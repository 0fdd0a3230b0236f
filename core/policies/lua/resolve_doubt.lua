-- A person's decision on a key in doubt. ARGV: key, '1' if the work was done, and the failed job's id if known.
--
-- Forgetting the job that was cut off is final. Forgetting a duplicate of it only presumes that the work
-- was done, and a later retry overrules that. A key that is running, or really done, is left alone.
-- Returns 1 if the key now counts as done.
writes()
local key, id = ARGV[3], ARGV[5]
local record = hash(P .. 'key:' .. key)
if record.state ~= 'doubt' and not record.presumed then return record.state == 'done' end
if ARGV[4] ~= '1' then
  call('DEL', P .. 'key:' .. key)
else
  mark_done(key, tonumber(record.ttl), 'presumed', 1)
  if id == record.id then call('HDEL', P .. 'key:' .. key, 'presumed') end
end
announce('key:' .. key)
return ARGV[4] == '1'
