-- The next jobs of a list, without taking them. ARGV: list, how many at most.
local found, size = {}, 0
for _, item in ipairs(framework.head(ARGV[3], tonumber(ARGV[4]))) do
  local data = framework.load(item) or {}
  found[#found + 1] = {item, data}
  size = size + #item
  for _, part in ipairs(data) do size = size + #part end
  if size > 1e6 then break end
end
return found
