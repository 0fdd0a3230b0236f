-- The messages in part of a list that may have an ETA. Reads only.
-- ARGV: the list, how many of the next messages to pass over, how many to look at.
-- Returns, in turn, each one's distance from the first that was looked at, and the message.
local skip, found = tonumber(ARGV[2]), {}
local items = redis.call('LRANGE', ARGV[1], -skip - ARGV[3], -skip - 1)
for i = #items, 1, -1 do
  if not items[i]:find('"eta": null', 1, true) then
    found[#found + 1] = #items - i
    found[#found + 1] = items[i]
  end
end
return found
