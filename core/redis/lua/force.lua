-- Run commands in one step. full_redis.py puts a first write before this, so that a full Redis accepts the rest.
-- KEYS: any key of the caller's. ARGV: how many keys were watched, and each with the SHA-1 of its DUMP at that time;
-- then the commands, each as its word count and its words.
-- Returns their replies, or false if a watched key has changed.
local at, replies = 2, {}
for _ = 1, tonumber(ARGV[1]) do
  if redis.sha1hex(redis.call('DUMP', ARGV[at]) or '') ~= ARGV[at + 1] then return false end
  at = at + 2
end
while ARGV[at] do
  replies[#replies + 1] = redis.pcall(unpack(ARGV, at + 1, at + ARGV[at]))
  at = at + 1 + ARGV[at]
end
return replies
