-- Read how much is in use, and write nothing. ARGV: the downstreams' limits and the budgets, both as JSON.
-- Returns {running, started} for each limit and {available, first attempts, retries, refused} for each budget.
local limits, budgets = {}, {}
for i, limit in ipairs(cjson.decode(ARGV[3])) do
  local started = call('ZCOUNT', P .. 'starts:' .. limit.gate, stamp(now - (limit.window or 0)), '+inf')
  limits[i] = {call('SCARD', P .. 'holders:' .. limit.gate), started}
end
for i, budget in ipairs(cjson.decode(ARGV[4])) do
  local available, minute = balance(budget, ''), math.floor(now / 60)
  for _, name in ipairs(call('HKEYS', P .. budget.gate .. 'balances')) do
    if name ~= '' then available = available + balance(budget, name) end
  end
  local this, last = hash(P .. budget.gate .. 'counts:' .. minute), hash(P .. budget.gate .. 'counts:' .. minute - 1)
  budgets[i] = {stamp(available)}
  for _, what in ipairs({'first', 'retries', 'refused'}) do
    table.insert(budgets[i], (this[what] or 0) + (last[what] or 0))
  end
end
return {limits, budgets}
