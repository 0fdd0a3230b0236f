-- Follows core/waits/lua/budget.lua. Jobs' hashes with their large fields cut. Reads only. ARGV: their keys.
-- Returns, for as many as the budget of one call allows, [its size if it was cut or else 0, fields and values].
local HUGE = 2e6 -- a longer field is left out: Redis reads a value whole, at about 5 ms a megabyte

local function excerpt(key)
  local names, fields, size, cut = redis.pcall('HKEYS', key), {}, 0, false
  if names.err then return {0, {}} end
  for _, name in ipairs(names) do
    local length = redis.call('HSTRLEN', key, name)
    size, cut = size + #name + length, cut or length > LARGE
    if length <= HUGE then
      fields[#fields + 1] = name
      fields[#fields + 1] = spend(redis.call('HGET', key, name)):sub(1, LARGE)
    end
  end
  return {cut and size or 0, fields}
end

local found = {}
for _, key in ipairs(ARGV) do
  found[#found + 1] = excerpt(key)
  if budget <= 0 then break end
end
return done(found)
