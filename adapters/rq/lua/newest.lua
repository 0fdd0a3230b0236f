-- Follows core/waits/lua/budget.lua. The start of the data of a list's newest jobs, which names their functions.
-- Reads only. ARGV: the key prefix, the list, how many.
local found = {}
for _, id in ipairs(call('LRANGE', ARGV[2], -ARGV[3], -1)) do
  local data = redis.pcall('HGET', ARGV[1] .. ':job:' .. id, 'data')
  found[#found + 1] = type(data) == 'string' and spend(data):sub(1, 800) or ''
  if budget <= 0 then break end
end
return done(found)
