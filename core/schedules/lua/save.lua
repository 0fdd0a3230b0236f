-- Store the watcher's changes, unless another has stored any since it read them. Returns 1 if they were stored.
-- ARGV: the key of the summary, the version that was read, then commands, each as its word count and its words.
-- Keys, after the prefix that note_ends.lua describes:
--   records:CONNECTION  hash: an entry's key -> its record as JSON
--   summary:CONNECTION  hash: version, seen_at, late (changes with the set of late entries), problem
if (redis.call('HGET', ARGV[1], 'version') or '') ~= ARGV[2] then return 0 end
redis.call('DEL', ARGV[1] .. ':none') -- a full Redis refuses a script only until its first write

local at = 3
while ARGV[at] do
  if ARGV[at + 1] ~= 'HDEL_IF' then
    redis.call(unpack(ARGV, at + 1, at + ARGV[at]))
  elseif redis.call('HGET', ARGV[at + 2], ARGV[at + 3]) == ARGV[at + 4] then
    redis.call('HDEL', ARGV[at + 2], ARGV[at + 3]) -- an end that has been counted, and not replaced meanwhile
  end
  at = at + 1 + ARGV[at]
end
return 1
