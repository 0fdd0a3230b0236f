-- Take or keep the first role that is free, or whose holder has fewer abilities, and give up any other.
-- Arguments: JSON [candidate, abilities], the term in ms (0 resigns), then the roles' keys, highest first.
-- A role's key holds its candidate, and <role>:abilities that candidate's JSON.
-- Returns the number of the role held, from 1; or 0.
local candidate, abilities = unpack(cjson.decode(ARGV[1]))
local term = tonumber(ARGV[2])

local function outranks(role, holder)
  local declared = cjson.decode(redis.call('GET', role .. ':abilities') or '[]')
  return #abilities > (declared[1] == holder and #declared[2] or 0)
end

-- A full Redis refuses a script only until its first write.
redis.call('DEL', ARGV[3] .. ':nothing')

local held = 0
for index = 3, #ARGV do
  local role = ARGV[index]
  local holder = redis.call('GET', role)
  if held == 0 and term > 0 and (not holder or holder == candidate or outranks(role, holder)) then
    redis.call('SET', role, candidate, 'PX', term)
    redis.call('SET', role .. ':abilities', ARGV[1], 'PX', term)
    held = index - 2
  elseif holder == candidate then
    redis.call('DEL', role, role .. ':abilities')
  elseif holder and term > 0 and redis.call('PTTL', role) > term then
    -- Redis's clock went back, which would keep a dead holder in its role.
    redis.call('PEXPIRE', role, term)
  end
end
return held
