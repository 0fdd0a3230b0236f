-- Follows cut.lua. Read as many of some messages as the budget of one call allows. Reads only.
-- ARGV: 'measurable' or 'preview'; then one of
--   'left' or 'right', a list, how many to pass over at that end, how many to read, the stride
--   'hash', a hash, its fields
--   'ends', lists
-- Returns, in turn, a message's size and the message; 0 and '' for one that is not there.
local cut, source, found = ARGV[1] == 'preview' and preview or measurable, ARGV[2], {}

local function add(item)
  found[#found + 1] = #item
  found[#found + 1] = cut(item)
end

-- An ACL user is shown the names of keys that it may not read.
local function add_reply(...)
  local item = redis.pcall(...)
  add(spend(type(item) == 'string' and item or ''))
end

if source == 'left' or source == 'right' then
  walk(ARGV[3], source == 'left', tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), add)
end
for i = 4, source == 'hash' and #ARGV or 0 do
  add_reply('HGET', ARGV[3], ARGV[i])
  if budget <= 0 then break end
end
for i = 3, source == 'ends' and #ARGV or 0 do
  add_reply('LINDEX', ARGV[i], -1)
  add_reply('LINDEX', ARGV[i], 0)
  if budget <= 0 then break end
end
return done(found)
