-- Find how far the element that was newest at the last sample now is from the end that producers push to.
-- Reads only. ARGV: 'left' or 'right', that end; then for each list: key, that element's digest or '',
-- a guess at the distance, and the distance to search from.
-- Returns JSON [time, rows], with a row for as many lists as the budget of one call allows:
--   [length, head's digest, newest's digest, the larger one's size, distance or -1, how far we searched]
local call, left = redis.call, ARGV[1] == 'left'
local rows, budget = {}, 600000

local function digest(item)
  budget = budget - #item - 400
  return redis.sha1hex(item):sub(1, 16)
end

local function at(key, distance) return call('LINDEX', key, left and distance or -1 - distance) end

local function search(key, wanted, from, length, size)
  local chunk = 4
  while from < length and budget > 0 do
    local last = from + math.max(1, math.min(chunk, math.floor(budget / (size + 400)))) - 1
    local items = left and call('LRANGE', key, from, last) or call('LRANGE', key, -1 - last, -1 - from)
    for i = 1, #items do
      if digest(items[left and i or #items + 1 - i]) == wanted then return from + i - 1, from end
    end
    from, chunk = from + #items, chunk * 4
  end
  return -1, from
end

for i = 2, #ARGV, 4 do
  if budget <= 0 then break end
  local key, wanted, guess, from = ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2]), tonumber(ARGV[i + 3])
  local length = call('LLEN', key)
  local row = {length, '', '', 0, -1, 0}
  if length > 0 then
    local head, newest = call('LINDEX', key, left and -1 or 0), at(key, 0)
    local before = budget
    row = {length, digest(head), digest(newest), math.max(#head, #newest), -1, length}
    guess = guess + length
    if wanted ~= '' and guess >= 0 and guess < length and (guess == 0 and row[3] or digest(at(key, guess))) == wanted then
      row[5] = guess
    elseif wanted ~= '' then
      -- However large the ends were, the search must get on.
      budget = math.max(budget, math.min(before, 1))
      row[5], row[6] = search(key, wanted, from, length, row[4])
    end
  end
  rows[#rows + 1] = row
end
local clock = call('TIME')
return string.format('[%d.%06d,%s]', clock[1], clock[2], cjson.encode(rows))
