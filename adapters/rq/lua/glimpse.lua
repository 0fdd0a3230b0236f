-- Follows core/waits/lua/budget.lua. Jobs' hashes with their large fields cut. Reads only. ARGV: their keys.
-- Returns, for as many as the budget of one call allows, [its size if it was cut or else 0, fields and values].
local function glimpse(key)
  local fields, size, cut = redis.pcall('HGETALL', key), 0, false
  if fields.err then return {0, {}} end
  for i, text in ipairs(fields) do
    size, cut = size + #spend(text), cut or #text > LARGE
    fields[i] = text:sub(1, LARGE)
  end
  return {cut and size or 0, fields}
end

local found = {}
for _, key in ipairs(ARGV) do
  found[#found + 1] = glimpse(key)
  if budget <= 0 then break end
end
return done(found)
