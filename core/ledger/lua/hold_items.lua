-- The elements of held jobs, as many as one call may read. Reads only.
-- ARGV: the longest element to send whole, or 0 for any; then the ids.
-- Replies: read, how many ids it got through, and jobs: for each that is held, its place among them, item and cut.
local longest, read, jobs = tonumber(ARGV[3]), 0, {}
while ARGV[4 + read] and not spent() do
  local item = call('HGET', P .. 'hold:' .. ARGV[4 + read], 'item')
  if item then
    handled = handled + 2000 + #item
    local cut = longest > 0 and #item > longest
    if cut then item = item:sub(1, longest / 4) .. '...' .. item:sub(-longest * 3 / 4) end
    jobs[#jobs + 1] = {place = read, item = blob(item), cut = cut}
  end
  read = read + 1
end
return reply({read = read, jobs = jobs})
