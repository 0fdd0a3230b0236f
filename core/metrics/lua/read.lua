-- Read one field of some buckets; merge.lua describes them.
-- ARGV: step, the first and the last bucket's start, the field, then the series.
-- Returns a JSON array with an object for each series, of start -> cell.
local step, rows = tonumber(ARGV[1]), {}
for i = 5, #ARGV do
  local found = {}
  for start = tonumber(ARGV[2]), tonumber(ARGV[3]), step do
    local cell = redis.call('HGET', string.format('%s:%d:%d', ARGV[i], step, start), ARGV[4])
    if cell then found[#found + 1] = string.format('"%d":', start) .. cell end
  end
  rows[#rows + 1] = '{' .. table.concat(found, ',') .. '}'
end
return '[' .. table.concat(rows, ',') .. ']'
