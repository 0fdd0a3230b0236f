-- Follows core/waits/lua/budget.lua and the keys' table K. The start of the data of a list's newest jobs, which
-- names their functions. Reads only. ARGV: the list, how many.
local found = {}
for _, id in ipairs(call('LRANGE', ARGV[1], -ARGV[2], -1)) do
  local data = redis.pcall('HGET', K.job(id), 'data')
  found[#found + 1] = type(data) == 'string' and spend(data):sub(1, 800) or ''
  if budget <= 0 then break end
end
return done(found)
