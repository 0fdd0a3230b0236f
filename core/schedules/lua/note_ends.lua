-- Leave the ends of periodic jobs for the watcher. Of those that are alike, only the latest stays.
-- ARGV: the prefix of our keys, then for each end how many seconds ago it was, and the end as JSON.
-- Keys, after the prefix:
--   jobs:CONNECTION   set: the jobs that entries send, and "JOB CALL" for the arguments with which they do
--   ends:CONNECTION   hash: what tells ends apart -> the time, a space, and the end
local MOST, KEPT = 50000, 30 * 86400
local clock = redis.call('TIME')
redis.call('DEL', ARGV[1]) -- a full Redis refuses a script only until its first write

for index = 3, #ARGV, 2 do
  local connection, job, call, kind = unpack(cjson.decode(ARGV[index]))
  local jobs, ends = ARGV[1] .. 'jobs:' .. connection, ARGV[1] .. 'ends:' .. connection
  if redis.call('SISMEMBER', jobs, job) == 1 and redis.call('HLEN', ends) < MOST then
    local known = redis.call('SISMEMBER', jobs, job .. ' ' .. call) == 1
    local field, at = cjson.encode({job, known and call or '', kind}), clock[1] + clock[2] / 1e6 - ARGV[index - 1]
    if at + 0.001 >= tonumber((redis.call('HGET', ends, field) or '0'):match('^%S+')) then
      redis.call('HSET', ends, field, string.format('%.3f ', at) .. ARGV[index])
    end
    redis.call('EXPIRE', ends, KEPT)
  end
end
