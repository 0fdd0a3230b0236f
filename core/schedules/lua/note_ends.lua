-- Leave the ends of periodic jobs for the watcher. Of those that are alike, only the latest stays.
-- ARGV: the prefix of our keys, how many seconds ago they ended, then the ends as JSON.
-- Keys, after the prefix:
--   jobs:CONNECTION   set: the jobs that entries send, and "JOB CALL" for the arguments with which they do
--   ends:CONNECTION   hash: what tells ends apart -> the time, a space, and the end
local MOST, KEPT = 50000, 30 * 86400
local clock = redis.call('TIME')
local at = string.format('%.3f ', clock[1] + clock[2] / 1e6 - ARGV[2])
redis.call('DEL', ARGV[1]) -- a full Redis refuses a script only until its first write

for index = 3, #ARGV do
  local connection, job, call, kind = unpack(cjson.decode(ARGV[index]))
  local jobs, ends = ARGV[1] .. 'jobs:' .. connection, ARGV[1] .. 'ends:' .. connection
  if redis.call('SISMEMBER', jobs, job) == 1 and redis.call('HLEN', ends) < MOST then
    local known = redis.call('SISMEMBER', jobs, job .. ' ' .. call) == 1
    redis.call('HSET', ends, cjson.encode({job, known and call or '', kind}), at .. ARGV[index])
    redis.call('EXPIRE', ends, KEPT)
  end
end
