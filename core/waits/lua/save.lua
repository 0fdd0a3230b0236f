-- Follows core/metrics/lua/merge.lua. Save what a sample found.
-- ARGV[2]: the hash of memories; [3]: seconds to keep it; [4]: JSON [{field, was, becomes, entries}, ...].
-- A memory and its entries are written only if nobody has changed it since it was read, so that of two
-- samples taken at once, one counts. '' stands for no memory. Returns how many were not written.
local key, lost = ARGV[2], 0

-- Once the clock has been put back, rates would be added to those of the first time round.
local step = layout.tiers[1][1]
local ahead = call('ZRANGEBYSCORE', layout.prefix .. 'kept:' .. step, (math.floor(now / step) + 2) * SIZES, '+inf',
  'WITHSCORES', 'LIMIT', 0, 500)
for i = 1, #ahead, 2 do drop(step, ahead[i], ahead[i + 1]) end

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
