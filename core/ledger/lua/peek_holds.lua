-- The holds that a claim would take next from a line, without taking them. Reads only.
-- ARGV: the line's key after the prefix, how many to pass over, and how many at most.
-- Replies: now, and jobs: each with its job, id, gate and since.
local line, jobs = P .. ARGV[3], {}
local timed = ARGV[3]:find('^due:')
local found = call('ZRANGE', line, ARGV[4], ARGV[4] + ARGV[5] - 1, 'WITHSCORES')
for i = 1, #found, 2 do
  if spent() or (timed and tonumber(found[i + 1]) > now) then break end
  local item, gate, since = unpack(call('HMGET', P .. 'hold:' .. found[i], 'item', 'gate', 'since'))
  if item then
    local job = {id = found[i], gate = gate, since = timed and found[i + 1] or since}
    jobs[#jobs + 1] = with_job(job, item)
  end
end
return reply({now = NOW, jobs = jobs})
