-- Follows budget.lua. Find how far the element that was newest at the last sample now is from the end that
-- producers push to. Reads only. ARGV: 'left' or 'right', that end; then for each list: key, that element's digest
-- or '', a guess at the distance, the distance to search from, and the stride.
-- Returns JSON [time, rows], with a row for as many lists as the budget of one call allows:
--   [length, head's digest, newest's digest, the larger one's size, distance or -1, how far we searched, bytes read]
local left, rows = ARGV[1] == 'left', {}

-- A message's ids are outside its body, near one end or the other.
local function digest(item)
  if #item > LARGE then item = item:sub(1, LARGE / 2) .. #item .. item:sub(-LARGE / 2) end
  return redis.sha1hex(item):sub(1, 16)
end

local function at(key, distance)
  local item = spend(call('LINDEX', key, left and distance or -1 - distance))
  return digest(item), #item
end

local function locate(key, wanted, guess, from, stride)
  local length, before = tonumber(redis.pcall('LLEN', key)) or 0, large_bytes
  if length == 0 then return {0, '', '', 0, -1, 0, 0} end
  local newest, size = at(key, 0)
  local head, head_size = newest, size
  if length > 1 then head, head_size = at(key, -1) end
  local distance, searched = -1, length
  guess = guess + length
  if wanted == newest and guess == 0 or wanted ~= '' and guess > 0 and guess < length and at(key, guess) == wanted then
    distance = guess
  elseif wanted ~= '' and from < length then
    searched = walk(key, left, from, length - from, stride, function(item, place)
      if digest(item) == wanted then distance = place end
      return distance >= 0
    end)
  end
  return {length, head, newest, math.max(size, head_size), distance, searched, large_bytes - before}
end

for i = 2, #ARGV, 5 do
  if budget <= 0 then break end
  rows[#rows + 1] = locate(ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2]), tonumber(ARGV[i + 3]), tonumber(ARGV[i + 4]))
end
local clock = call('TIME')
return done(string.format('[%d.%06d,%s]', clock[1], clock[2], cjson.encode(rows)))
