-- Update a hash {token, number} whose token changes only when this Redis loses data. Each call raises the number.
-- Arguments: the hash, a new token, the token at our last call, the lowest number that it may have now, its lifetime.
-- Returns the token and the number. On a Redis that refuses writes, the token of a lost hash is ''.
local key, fresh, known, lowest, lifetime = unpack(ARGV)
local token, number = unpack(redis.call('HMGET', key, 'token', 'number'))
number = tonumber(number) or 0

local lost = not token or (token == known and number < tonumber(lowest))
if lost then token, number = fresh, 0 end
if type(redis.pcall('HSET', key, 'token', token, 'number', number + 1)) == 'table' then
  return {lost and '' or token, number}
end
redis.call('EXPIRE', key, lifetime)
return {token, number + 1}
