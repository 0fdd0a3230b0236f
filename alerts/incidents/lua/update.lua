-- Store a check's outcome, unless the incidents have changed since they were read. It works on a full Redis too.
-- Arguments: the incidents' key, the SHA-1 of what it held, an outbox's most elements and most bytes,
-- then each command as its word count and its words. A list that is pushed to is an outbox.
-- Returns 1, or 0 if another checker got in first.
local state, read, most, bytes = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
if redis.sha1hex(redis.call('GET', state) or '') ~= read then return 0 end

-- The oldest go until the rest fit. The newest always stays.
local function trim(outbox)
  local newest, kept, room = redis.call('LRANGE', outbox, -most, -1), 0, bytes
  for index = #newest, 1, -1 do
    room = room - #newest[index]
    if room < 0 and kept > 0 then break end
    kept = kept + 1
  end
  redis.call('LTRIM', outbox, -kept, -1)
end

redis.call('DEL', state .. ':none') -- A full Redis refuses a script only until its first write.
local at, outboxes = 5, {}
while ARGV[at] do
  redis.call(unpack(ARGV, at + 1, at + ARGV[at]))
  if ARGV[at + 1] == 'RPUSH' then outboxes[ARGV[at + 2]] = true end
  at = at + 1 + ARGV[at]
end
for outbox in pairs(outboxes) do trim(outbox) end
return 1
