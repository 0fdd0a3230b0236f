-- Follows core/metrics/lua/merge.lua. Save what a sample found.
-- ARGV[2]: the hash of memories; [3]: seconds to keep it; [4]: JSON [{field, was, becomes, entries}, ...].
-- A memory and its entries are written only if nobody has changed it since it was read, so that of two
-- samples taken at once, one counts. '' stands for no memory. Returns how many were not written.
local key, lost = ARGV[2], 0
for _, change in ipairs(cjson.decode(ARGV[4])) do
  if (call('HGET', key, change.field) or '') ~= change.was then
    lost = lost + 1
  else
    if change.becomes == '' then
      call('HDEL', key, change.field)
    elseif change.becomes ~= change.was then
      call('HSET', key, change.field, change.becomes)
    end
    for _, entry in ipairs(change.entries) do merge(entry) end
  end
end
trim()
call('EXPIRE', key, ARGV[3])
return lost
