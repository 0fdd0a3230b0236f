-- One step of comparing the indexes with the entries. An earlier release adds and removes entries without counting
-- their bytes, and Redis or a person can delete a record at any time.
-- The fleet shares the cursors and the pace, which is slow unless they differ.
-- Replies: mismatch, if the next step is due at once, and gone, how many records went missing since the last report.
writes()
local state = fields(call('HGETALL', F .. 'audit'))
local mismatch = call('ZCARD', F .. 'all') ~= call('ZCARD', F .. 'sizes')
if not mismatch and math.abs(now - (state.at or 0)) < 5 then return reply({mismatch = false, gone = 0}) end

local function walk(index, visit)
  local found = call('ZSCAN', F .. index, state[index] or 0, 'COUNT', 50)
  for i = 1, #found[2], 2 do mismatch = visit(found[2][i]) or mismatch end
  call('HSET', F .. 'audit', index, found[1])
end

local function check(id)
  if drop_if_gone(id) then return true end
  if call('HEXISTS', F .. 'job:' .. id, 'measured') == 1 and call('ZSCORE', F .. 'sizes', id) then return false end
  return measure(id)
end

walk('all', check)
walk('sizes', function(id)
  if call('ZSCORE', F .. 'all', id) then return false end
  -- If the entry is there, it was the index that Redis evicted.
  local at = call('HGET', F .. 'job:' .. id, 'at')
  if at then call('ZADD', F .. 'all', at, id) else forget(id) end
  return true
end)
if call('EXISTS', F .. 'sizes') == 0 then
  call('HDEL', F .. 'totals', 'bytes', 'awaiting_bytes')
  if call('EXISTS', F .. 'all') == 0 then call('DEL', F .. 'exceptions') end
end

local missing = total('missing')
call('HSET', F .. 'audit', 'at', mismatch and 0 or NOW, 'reported', missing)
call('EXPIRE', F .. 'audit', 90 * 86400)
return reply({mismatch = mismatch, gone = math.max(0, missing - (state.reported or 0))})
