-- What finish.lua does when one tiny job follows another, in half the time: the ended claim's record
-- becomes the next one's, and the shared files are left out. Only for a framework that keeps nothing beside its lists.
-- ARGV: lease, the token of a claim that is as finish.lua started it, the next claim's token, queue, list, and the
-- names of the job classes that start as it did.
-- Returns the time, the place of the next job's name among those, its id and its element, with a space between; or nil,
-- and then nothing has changed.
local lease, token, next_token, queue, list = unpack(ARGV, 3, 7)
local record, next_record = P .. 'claim:' .. token, P .. 'claim:' .. next_token
local due, turns, revoked = P .. 'due:' .. queue, P .. 'turns:' .. list, P .. 'revoked'

-- A record that restore.lua wrote has no worker, and lacks the job's crash rule. One with a value has a turn.
local owner, worker, value = unpack(call('HMGET', record, 'lease', 'worker', 'value'))
if owner ~= lease or not worker or value then return end
local any = call('EXISTS', due, turns, revoked) > 0
if any and call('ZCOUNT', due, '-inf', NOW) + call('EXISTS', turns) > 0 then return end

local item = redis.pcall(framework.pop, list)
if type(item) ~= 'string' then return end
local id, place = nil, 0
while not id and ARGV[8 + place] do id, place = framework.id_if_named(ARGV[8 + place], item), place + 1 end
-- Some servers forbid RENAME.
if not id or any and call('ZSCORE', revoked, id) or redis.pcall('RENAME', record, next_record).err then
  call(framework.front, list, item)
  return
end

local claims, running = P .. 'claims:' .. lease, P .. 'running:' .. queue
call('HSET', next_record, 'item', item, 'id', id, 'name', ARGV[7 + place], 'started', NOW)
call('SADD', claims, next_token)
call('SREM', claims, token)
call('ZADD', running, NOW, next_token)
call('ZREM', running, token)
call('HINCRBY', P .. 'pulled', queue, '1')
call('HINCRBY', P .. 'started', queue, '1')
return NOW .. ' ' .. place .. ' ' .. id .. ' ' .. item
