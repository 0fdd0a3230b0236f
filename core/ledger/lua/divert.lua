-- Move the jobs at the head of a list straight into holds, for as long as they are the ones that were seen.
-- ARGV: queue, list, then for each job its element and its terms as JSON. Returns how many.
writes()
local queue, list, moved = ARGV[3], ARGV[4], 0
for i = 5, #ARGV, 2 do
  if element(list, 0) ~= ARGV[i] then break end
  hold(queue, list, pop(queue, list), cjson.decode(ARGV[i + 1]))
  moved = moved + 1
end
return moved
