-- The jobs that were left behind by a silent owner, and that are not in the failed list yet. ARGV: the caller's place.
-- Returns {place, token, key, the first line of the receipt} for up to ten in each place.
writes()
local stem, found = P .. 'orphans:', {}

-- An earlier release kept no set of places, so the fleet goes through the keys once, a step in each call.
local cursor = call('GET', P .. 'places_cursor') or '0'
if cursor ~= 'done' then
  local step = call('SCAN', cursor, 'MATCH', '*:orphans:*', 'COUNT', 1000)
  for _, key in ipairs(step[2]) do
    if key:sub(1, #stem) == stem then note_place(key:sub(#stem + 1)) end
  end
  call('SET', P .. 'places_cursor', step[1] == '0' and 'done' or step[1], 'EX', 86400)
end

if call('EXISTS', stem .. ARGV[3]) == 1 then note_place(ARGV[3]) end
for _, place in ipairs(call('SMEMBERS', P .. 'places')) do
  local tokens = call('HRANDFIELD', stem .. place, 10)
  if #tokens == 0 then call('SREM', P .. 'places', place) end
  for _, token in ipairs(tokens) do
    local head = call('GETRANGE', P .. 'receipt:' .. token, 0, 65535):match('^[^\n]*')
    found[#found + 1] = {place, token, call('HGET', stem .. place, token), head}
  end
end
return found
