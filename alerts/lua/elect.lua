-- Take or keep the first post that is free, and give up any other.
-- Arguments: the candidate, the term in ms (0 resigns), then the posts' keys, highest first.
-- Returns the number of the post held, from 1; or 0.
local candidate, term = ARGV[1], tonumber(ARGV[2])
local held = 0
for index = 3, #ARGV do
  local holder = redis.call('GET', ARGV[index])
  if held == 0 and term > 0 and (not holder or holder == candidate) then
    redis.call('SET', ARGV[index], candidate, 'PX', term)
    held = index - 2
  elseif holder == candidate then
    redis.call('DEL', ARGV[index])
  end
end
return held
