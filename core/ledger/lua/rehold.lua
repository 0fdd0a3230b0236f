-- Give holds other terms, if they are still in a line and nothing has woken or revoked them.
-- ARGV: queue, the line's key after the prefix, and as JSON [[hold, terms], ...]. Returns how many.
writes()
local queue, line, moved = ARGV[3], P .. ARGV[4], 0
for _, change in ipairs(cjson.decode(ARGV[5])) do
  local id, terms = change[1], change[2]
  local record = call('ZSCORE', line, id) and not call('ZSCORE', P .. 'revoked', terms.id) and held(queue, line, id)
  if record and record.gate == '' then
    unhold(record)
    terms.order, terms.undated = record.order, record.undated
    hold(queue, record.list, record.item, terms)
    moved = moved + 1
  end
end
return moved
