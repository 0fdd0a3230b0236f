-- What the ledger knows about queues. Reads only. ARGV: JSON [[queue, [lists]], ...], JSON [reasons].
local rows, reasons = {}, cjson.decode(ARGV[4])
local function first(key) return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or math.huge end
local function age(since) return since <= now and stamp(now - since) end

for _, entry in ipairs(cjson.decode(ARGV[3])) do
  local queue, listed, lane, names = entry[1], 0, 0, {}
  for i, reason in ipairs(reasons) do names[i] = reason .. ':' .. queue end
  local counts, holds = call('HMGET', P .. 'held', unpack(names)), false
  for _, count in ipairs(counts) do holds = holds or count end
  local due, due_since, oldest = 0, math.huge, math.huge
  if holds then
    due, due_since = call('ZCOUNT', P .. 'due:' .. queue, '-inf', stamp(now)), first(P .. 'due:' .. queue)
    oldest = math.min(due_since, first(P .. 'blocked:' .. queue))
  end
  for _, list in ipairs(entry[2]) do
    listed = listed + call('LLEN', list)
    if holds then
      lane = lane + call('ZCARD', P .. 'lane:' .. list)
      oldest = math.min(oldest, first(P .. 'lane:' .. list))
    end
  end
  local running = call('ZCARD', P .. 'running:' .. queue)
  rows[#rows + 1] = {listed, due, lane, running, call('HGET', P .. 'pulled', queue), age(oldest), age(due_since),
    running > 0 and age(first(P .. 'running:' .. queue)), call('EXISTS', P .. 'served:' .. queue), counts,
    call('HGET', P .. 'started', queue), due_since > now and due_since < math.huge and stamp(due_since - now)}
end
-- One string, since a nested reply costs the client far more to parse.
return cjson.encode(rows)
