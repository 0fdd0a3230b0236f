-- Drop a batch of a list's jobs. ARGV: queue, list, how many at most. Returns how many.
writes()
local dropped = 0
while dropped < tonumber(ARGV[5]) and not spent() do
  local item = pop(ARGV[3], ARGV[4])
  if not item then break end
  framework.discard(ARGV[3], item)
  dropped, handled = dropped + 1, handled + 2000 + #item
end
return dropped
