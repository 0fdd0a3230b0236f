-- Count each member of a group once, by how it last ended. counting.py builds `groups`.
-- Keys, after the prefix P:
--   groups          sorted set: group -> when a job of it last ended
--   group:GROUP     hash: connection, job, first_at; how many members are open, done, failed and dropped;
--                   least, its size by the highest index; callback, callback_id, callback_outcome;
--                   and for each member a field, with which of the four it is
--   groups:growth   how many members were added since the total was last checked
local function count_groups(P, groups, at, retention)
  local call = redis.call
  -- A member costs about 65 bytes. Past MOST_MEMBERS in one group a success is counted and not remembered.
  local MOST_GROUPS, MOST_MEMBERS, MOST_IN_ALL = 1000, 10000, 100000
  if not next(groups) then return end

  local added = 0
  for id, group in pairs(groups) do
    local key = P .. 'group:' .. id
    -- Earlier releases expect these fields.
    for name, value in pairs({first_at = at, done = 0, failed = 0, job = group.fields.callback}) do
      call('HSETNX', key, name, value)
    end
    for name, value in pairs(group.fields) do call('HSET', key, name, value) end
    if group.callback then call('HSETNX', key, 'callback', group.callback) end
    if group.least > tonumber(call('HGET', key, 'least') or 0) then call('HSET', key, 'least', group.least) end

    local size, counts = call('HLEN', key), {}
    for _, member in ipairs(group.members) do
      local field, state = member[1], member[2]
      local before = call('HGET', key, field)
      local remembered = before or size < (state == 'done' and 1 or 2) * MOST_MEMBERS
      -- Hosts report out of order, so a retry undoes no end. Nor does a revoked redelivery undo a success.
      local ignored = state == 'open' and (before or not remembered) or state == 'dropped' and before == 'done'
      if not ignored then
        if remembered then call('HSET', key, field, state) end
        if before then
          counts[before] = (counts[before] or 0) - 1
        elseif remembered then
          size, added = size + 1, added + 1
        end
        counts[state] = (counts[state] or 0) + 1
      end
    end
    for state, change in pairs(counts) do call('HINCRBY', key, state, change) end
    call('EXPIRE', key, retention)
    call('ZADD', P .. 'groups', 'GT', at, id)
  end
  call('EXPIRE', P .. 'groups', retention)

  local kept, growth = MOST_GROUPS, P .. 'groups:growth'
  if call('INCRBY', growth, added) >= MOST_IN_ALL / 20 then
    call('SET', growth, 0)
    local members = 0
    for rank, id in ipairs(call('ZREVRANGE', P .. 'groups', 0, MOST_GROUPS - 1)) do
      members = members + call('HLEN', P .. 'group:' .. id)
      if members > MOST_IN_ALL then
        kept = rank - 1
        break
      end
    end
  end
  call('EXPIRE', growth, retention)
  for _, id in ipairs(call('ZRANGE', P .. 'groups', 0, -kept - 1)) do
    call('ZREM', P .. 'groups', id)
    call('UNLINK', P .. 'group:' .. id)
  end
end
