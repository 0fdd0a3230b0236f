-- Pay for a retry inside a job, from all of its budgets or from none. ARGV: the budgets as JSON, the job's name.
writes()
local budgets, name = cjson.decode(ARGV[3]), ARGV[4]
for _, budget in ipairs(budgets) do
  if budget_room(budget, name) < 1 then
    await_turn(budget, name)
    count(budget, 'refused')
    return 0
  end
end
for _, budget in ipairs(budgets) do pay(budget, name) end
return 1
