-- The first part of every script that reads jobs for watching. Redis can only read a job whole, so these scripts
-- take a few at a time, stop when the budget of one call is spent, and send back little of a large one.
local call = redis.call
local LARGE, BUDGET = 16384, 600000
local budget, large_bytes = BUDGET, 0

local function spend(text)
  budget = budget - #text - 400
  if #text > LARGE then large_bytes = large_bytes + #text end
  return text
end

-- Call `visit(element, distance)` for up to `count` elements from one end of a list, until it returns true or the
-- budget is spent. `stride` is how many may be read at once. Returns the distance of the first that was not visited.
local function walk(key, left, from, count, stride, visit)
  local to, chunk = from + count, 1
  repeat
    local last = math.min(from + chunk, to) - 1
    local items = left and call('LRANGE', key, from, last) or call('LRANGE', key, -1 - last, -1 - from)
    local large_before = large_bytes
    budget = budget - math.min(from / 2, BUDGET / 10) -- Redis walks to the place from the list's end
    for i = 1, #items do
      if visit(spend(items[left and i or #items + 1 - i]), from) then return from + 1 end
      from = from + 1
    end
    chunk = large_bytes > large_before and 1 or math.min(stride, chunk * 4)
  until from <= last or from >= to or budget <= 0
  return from
end

-- Lua would keep the large strings for many more calls, and with them several times their size of Redis's memory.
local function done(reply)
  if large_bytes > 0 then collectgarbage() end
  return reply
end
