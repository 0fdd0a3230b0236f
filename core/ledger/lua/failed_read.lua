-- A failed job's traceback, and what its payload is read from. ARGV: id, and the longest value to load, or 0 for any.
-- Returns the traceback and the preview; or the traceback, false, the element, the framework's record, and 1 if a
-- value was left out of that.
local key, longest = F .. 'job:' .. ARGV[3], tonumber(ARGV[4])
local traceback, preview, refers = unpack(call('HMGET', key, 'traceback', 'preview', 'refers'))
if not traceback then return false end
if preview and longest > 0 then return {traceback, preview} end
local data, cut = cmsgpack.unpack(call('HGET', key, 'data')), 0
for _, field in ipairs(refers and call('HKEYS', refers) or {}) do
  if longest > 0 and call('HSTRLEN', refers, field) > longest then
    cut = 1
  else
    data[#data + 1] = field
    data[#data + 1] = call('HGET', refers, field)
  end
end
return {traceback, false, call('HGET', key, 'item'), data, cut}
