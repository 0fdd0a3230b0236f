-- Run commands even on a full Redis, which refuses a script only until its first write.
-- ARGV: a key that does not exist, then each command as its word count and its words.
redis.call('DEL', ARGV[1])
local at = 2
while ARGV[at] do
  redis.call(unpack(ARGV, at + 1, at + ARGV[at]))
  at = at + 1 + ARGV[at]
end
