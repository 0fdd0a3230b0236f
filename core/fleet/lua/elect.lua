-- Take or keep the first post that is free, or whose holder has fewer abilities, and give up any other.
-- Arguments: JSON [candidate, abilities], the term in ms (0 resigns), 1 to hold it on a full Redis too or 0,
-- then the posts' keys, highest first.
-- A post's key holds its candidate, and <post>:abilities that candidate's JSON.
-- Returns the number of the post held, from 1; or 0.
local candidate, abilities = unpack(cjson.decode(ARGV[1]))
local term = tonumber(ARGV[2])

local function outranks(post, holder)
  local declared = cjson.decode(redis.call('GET', post .. ':abilities') or '[]')
  return #abilities > (declared[1] == holder and #declared[2] or 0)
end

-- A full Redis refuses a script only until its first write.
if ARGV[3] == '1' then redis.call('DEL', ARGV[4] .. ':nothing') end

local held = 0
for index = 4, #ARGV do
  local post = ARGV[index]
  local holder = redis.call('GET', post)
  if held == 0 and term > 0 and (not holder or holder == candidate or outranks(post, holder)) then
    redis.call('SET', post, candidate, 'PX', term)
    redis.call('SET', post .. ':abilities', ARGV[1], 'PX', term)
    held = index - 3
  elseif holder == candidate then
    redis.call('DEL', post, post .. ':abilities')
  elseif holder and term > 0 and redis.call('PTTL', post) > term then
    -- Redis's clock went back, which would keep a dead holder in its post.
    redis.call('PEXPIRE', post, term)
  end
end
return held
