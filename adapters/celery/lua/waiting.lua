-- Follows transports/redis/lua/cut.lua. The newest messages of a list, as many as one call may read. Reads only.
-- ARGV: the list, how many to pass over, how many to read, the stride, the longest to send whole.
-- Returns, in turn, a message's size and the message.
local found, longest = {}, tonumber(ARGV[5])
walk(ARGV[1], true, tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), function(item)
  found[#found + 1] = #item
  found[#found + 1] = #item <= longest and item or preview(item)
end)
return done(found)
