-- Follows core/waits/lua/budget.lua and the keys' table K. Some fields of jobs' hashes. Reads only.
-- ARGV: how many fields, their names, then the ids. Returns each field's start, for as many jobs as one call may read.
local count, found = tonumber(ARGV[1]), {}
for i = count + 2, #ARGV do
  for field = 2, count + 1 do
    local length = redis.pcall('HSTRLEN', K.job(ARGV[i]), ARGV[field])
    local readable = type(length) == 'number' and length > 0 and length < BUDGET
    found[#found + 1] = spend(readable and call('HGET', K.job(ARGV[i]), ARGV[field]) or ''):sub(1, LARGE)
  end
  if budget <= 0 then break end
end
return done(found)
