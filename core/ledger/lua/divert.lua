-- Move the jobs at the head of a list straight into holds, for as long as they are the ones that were seen.
-- ARGV: queue, list, then for each job its element and its terms as JSON.
writes()
local queue, list, moved = ARGV[3], ARGV[4], 0
for i = 5, #ARGV, 2 do
  if framework.head(list, 1)[1] ~= ARGV[i] then break end
  hold(queue, list, call(framework.pop, list), cjson.decode(ARGV[i + 1]))
  moved = moved + 1
end
call('HINCRBY', P .. 'pulled', queue, moved)
return moved
