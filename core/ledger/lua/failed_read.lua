-- A failed job's traceback, and what its payload is read from. ARGV: id, and the longest value to load, or 0 for any.
-- Replies: nothing; or traceback and preview; or traceback, the job, and cut, whether a value was left out of it.
local key, longest = F .. 'job:' .. ARGV[3], tonumber(ARGV[4])
local traceback, preview, refers = unpack(call('HMGET', key, 'traceback', 'preview', 'refers'))
if not traceback then return reply({}) end
if preview and longest > 0 then return reply({traceback = traceback, preview = preview}) end
local data, cut = cmsgpack.unpack(call('HGET', key, 'data')), false
for _, field in ipairs(refers and call('HKEYS', refers) or {}) do
  if longest > 0 and call('HSTRLEN', refers, field) > longest then
    cut = true
  else
    data[#data + 1] = field
    data[#data + 1] = call('HGET', refers, field)
  end
end
return reply(with_job({traceback = traceback, cut = cut}, call('HGET', key, 'item'), data))
