-- How many jobs a gate has room for. ARGV: gate, how many wait there, and what shuts it as JSON (Limits.behind).
-- Returns the room, the seconds until time alone makes more (false if it will not), and the time.
writes()
local waiting, behind = tonumber(ARGV[4]), cjson.decode(ARGV[5])
local room, opens_in = 1e6, nil
if behind.key then
  local state = call('HGET', P .. 'key:' .. behind.key, 'state')
  room = not state and 1 or state == 'running' and 0 or room
elseif behind.limit then
  room, opens_in = limit_room(behind.limit)
  -- The worker that opens the gates may have an old config: after a reload, it can be the one that is on its way out.
  for _, text in ipairs(call('ZRANGEBYSCORE', P .. 'limits:' .. (behind.name or ''), stamp(now), '+inf')) do
    local theirs = cjson.decode(text)
    theirs.gate = behind.limit.gate
    local more, sooner = limit_room(theirs)
    if more > room then room, opens_in = more, sooner end
  end
elseif behind.budget then
  room, opens_in = budget_room(behind.budget, behind.name)
  if room < waiting then await_turn(behind.budget, behind.name) end
end
return {math.min(room, 1e6), opens_in and stamp(opens_in) or false, stamp(now)}
