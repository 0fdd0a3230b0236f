-- Follows cut.lua. The messages in part of a list that may have an ETA. Reads only.
-- ARGV: the list, how many of the next messages to pass over, how many to look at, the stride.
-- Returns how many it looked at and the bytes of the large ones; then, in turn, a message's distance from the
-- first that was looked at, and the message.
local skip, found = tonumber(ARGV[2]), {0, 0}
local reached = walk(ARGV[1], false, skip, tonumber(ARGV[3]), tonumber(ARGV[4]), function(item, distance)
  item = measurable(item)
  if not item:find('"eta": null', 1, true) then
    found[#found + 1] = distance - skip
    found[#found + 1] = item
  end
end)
found[1], found[2] = reached - skip, large_bytes
return done(found)
