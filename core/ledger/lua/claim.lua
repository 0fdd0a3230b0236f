-- Take jobs and record their owner, in one step.
-- ARGV: lease, its length, a prefix for tokens, how many jobs in all, and the offers as JSON:
--   [[queue, how many, whether slow jobs in the lane may be taken, [lists]], ...]
-- Replies: now, claims, and again_in, the seconds until it is worth asking again if that is known.
local lease, ttl, tokens, room = ARGV[3], tonumber(ARGV[4]), ARGV[5], tonumber(ARGV[6])
local claims, soonest = {}, nil
writes()
if framework.suspended() then return reply({now = NOW, claims = claims, again_in = 1}) end

local function take(offer, claim)
  if claim then claims[#claims + 1], offer[2], room = claim, offer[2] - 1, room - 1 end
end

local function wants(offer) return room > 0 and offer[2] > 0 and not spent() end

-- Returns the score of the first hold that is not due.
local function take_holds(offer, line, limit)
  while wants(offer) do
    local claim, score = open_held(lease, tokens .. #claims, offer[1], line, limit)
    if not score or score > limit then return score end
    take(offer, claim)
  end
end

-- While a queue goes by turns, the sorter gives theirs to the countdowns and retries that come due.
local function is_for_the_sorter(queue, lists)
  local turns = {}
  for i, list in ipairs(lists) do turns[i] = P .. 'turns:' .. list end
  local id = call('EXISTS', unpack(turns)) > 0 and call('ZRANGE', P .. 'due:' .. queue, 0, 0)[1]
  return id and call('HGET', P .. 'hold:' .. id, 'gate') == '' and not call('ZSCORE', P .. 'revoked', id)
end

for _, offer in ipairs(cjson.decode(ARGV[7])) do
  local any = wants(offer) and has_lines(offer[1], offer[4])
  local due
  if any and is_for_the_sorter(offer[1], offer[4]) then
    due = now -- if the turns run out first, they are anyone's
  elseif any then
    due = take_holds(offer, P .. 'due:' .. offer[1], now)
  end
  if due then soonest = math.min(soonest or math.huge, due - now) end
  local sorting = any and call('GET', P .. 'sorting:' .. offer[1])
  if sorting then soonest = math.min(soonest or math.huge, 0.05) end
  for _, list in ipairs(offer[4]) do
    if any and offer[3] then take_holds(offer, P .. 'lane:' .. list, math.huge) end
    if any then take_holds(offer, P .. 'turns:' .. list, math.huge) end
    while wants(offer) and sorting ~= list do
      local item = pop(offer[1], list)
      if not item then break end
      take(offer, open(lease, tokens .. #claims, offer[1], list, item))
    end
  end
end

if #claims > 0 then keep_lease(lease, ttl) end
return reply({now = NOW, claims = claims, again_in = spent() and 0 or soonest})
