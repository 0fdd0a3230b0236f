-- The receipts of jobs that were left behind by a silent owner, and that nobody has listed yet.
-- ARGV: the place that lists them, then the tokens that have been listed since the last call.
-- Returns {token, key, receipt} for up to ten.
local orphans, found = P .. 'orphans:' .. ARGV[3], {}
for i = 4, #ARGV do
  call('HDEL', orphans, ARGV[i])
  call('DEL', P .. 'receipt:' .. ARGV[i])
end
for _, token in ipairs(call('HRANDFIELD', orphans, 10)) do
  local receipt = call('GET', P .. 'receipt:' .. token)
  if receipt then
    found[#found + 1] = {token, call('HGET', orphans, token), receipt}
  else
    call('HDEL', orphans, token)
  end
end
return found
