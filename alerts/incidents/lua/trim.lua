-- Drop a list's oldest elements until the rest fit. The newest always stays.
-- Arguments: the list, the most elements, the most bytes. Returns how many were dropped.
local key, most, room = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local newest, kept = redis.call('LRANGE', key, -most, -1), 0
for index = #newest, 1, -1 do
  room = room - #newest[index]
  if room < 0 and kept > 0 then break end
  kept = kept + 1
end
local dropped = redis.call('LLEN', key) - kept
redis.call('LTRIM', key, dropped, -1)
return dropped
