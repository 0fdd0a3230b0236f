-- The start of the data of a list's newest jobs, which names their functions. Reads only.
-- ARGV: the key prefix, the list, how many.
local found, budget = {}, 1e6
for _, id in ipairs(redis.call('LRANGE', ARGV[2], -ARGV[3], -1)) do
  local data = redis.call('HGET', ARGV[1] .. ':job:' .. id, 'data') or ''
  found[#found + 1], budget = data:sub(1, 800), budget - #data
  if budget < 0 then break end
end
return found
