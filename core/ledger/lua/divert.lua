-- Move the jobs at the head of a list straight into holds, for as long as they are among those that were seen.
-- ARGV: queue, list, the terms of each job as JSON, then their elements. Returns how many.
writes()
local queue, list, moved, terms = ARGV[3], ARGV[4], 0, {}
for i, each in ipairs(cjson.decode(ARGV[5])) do terms[ARGV[5 + i]] = each end

-- A job that went to its gate before older ones of its value would push those into one turn there.
local function behind_older_jobs(each)
  local newest = each.gate and each.value and call('ZRANGE', value_key(P .. 'turns:' .. list, each.value), -1, -1)[1]
  if newest and call('HGET', P .. 'hold:' .. newest, 'gate') == '' then each.reason, each.gate = 'turn', nil end
  return each
end

while moved < #ARGV - 5 do
  local item = element(list, 0)
  if not terms[item] then break end
  call(framework.pop, list)
  hold(queue, list, item, behind_older_jobs(terms[item]))
  moved = moved + 1
end
if moved > 0 then call('HINCRBY', P .. 'pulled', queue, moved) end
-- Workers would take the rest one by one, only to hold them too, and would slow the next batch down.
if moved >= 16 and terms[ARGV[#ARGV]].gate then leave_to_sorter(queue, list) end
return moved
