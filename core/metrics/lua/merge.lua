-- The first part of every script that writes cells; cells.py describes those.
-- ARGV[1] is JSON: {tiers = [[step, seconds kept], ...], classes, other, by_second, prefix, max_bytes}.
-- A bucket is the hash SERIES:STEP:START, of job class -> cell as JSON. The field '' is the total.
-- After the prefix, kept:STEP is a sorted set: bucket -> START / STEP * SIZES + its size in UNITs.
-- size:STEP is the sum of those sizes. A script that merges must end with `trim`.
local call, layout = redis.call, cjson.decode(ARGV[1])
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6
local UNIT, SIZES = 256, 65536
local BUCKET_UNITS = 2 -- what Redis needs for a key, its expiry and its entry in kept:STEP, beside the name
local DEFAULT_BYTES, LEAST_KEPT = 256 * 2 ^ 20, 120
local grown = {} -- units, by tier

local function merged(text, cell, second)
  local sum = text and cjson.decode(text) or {}
  for name, value in pairs(cell) do
    if not sum[name] then sum[name] = value
    elseif name:byte() == 94 then sum[name] = math.max(sum[name], value)
    else sum[name] = sum[name] + value end
  end
  for _, name in ipairs(second and layout.by_second or {}) do
    if cell[name] then sum[name .. '@' .. second] = (sum[name .. '@' .. second] or 0) + cell[name] end
  end
  return cjson.encode(sum)
end

-- The allocator rounds sizes up by as much as a quarter.
local function units(field, text) return math.ceil(((#field + #text) * 1.25 + 64) / UNIT) end

-- A limit that the config does not set: `most`, or a twentieth of Redis's own if that is less.
local maxmemory
local function default_bytes(most)
  if not maxmemory then
    local info = redis.pcall('INFO', 'memory')
    maxmemory = type(info) == 'string' and tonumber(info:match('\nmaxmemory:(%d+)')) or 0
  end
  return maxmemory > 0 and math.min(most, maxmemory / 20) or most
end

-- Each tier has an equal share of the limit, in units.
local function tier_share()
  return (layout.max_bytes > 0 and layout.max_bytes or default_bytes(DEFAULT_BYTES)) / #layout.tiers / UNIT
end

-- The latest buckets are never dropped, so if they alone pass the limit they take no more job classes.
local function has_room(key, tier, growth)
  if call('HLEN', key) - call('HEXISTS', key, '') >= layout.classes then return false end
  local size = call('GET', layout.prefix .. 'size:' .. layout.tiers[tier][1]) or 0
  return size + (grown[tier] or 0) + growth < 1.25 * tier_share()
end

-- `entry` is {series, ago, cells, exact}; `exact` says that it all happened in that one second.
local function merge(entry)
  local at = math.floor(now - entry.ago)
  for tier, limits in ipairs(layout.tiers) do
    local step = limits[1]
    local start = at - at % step
    local key = string.format('%s:%d:%d', entry.series, step, start)
    local growth, existed = 0, false
    for job, cell in pairs(entry.cells) do
      local field, text = job, call('HGET', key, job)
      if not text and job ~= '' and not has_room(key, tier, growth) then
        field, text = layout.other, call('HGET', key, layout.other)
      end
      local sum = merged(text, cell, tier == 1 and entry.exact and at % step)
      call('HSET', key, field, sum)
      growth, existed = growth + units(field, sum) - (text and units(field, text) or 0), existed or text
    end
    local kept = layout.prefix .. 'kept:' .. step
    if not existed then call('EXPIREAT', key, start + step + limits[2]) end
    if growth ~= 0 then
      if call('ZADD', kept, 'NX', start / step * SIZES, key) == 1 then
        -- The cells that an earlier release wrote were never counted, and may shrink.
        growth = math.max(growth, 0) + (existed and call('HLEN', key) or 0) + BUCKET_UNITS + math.floor(2 * #key / UNIT)
      end
      call('ZINCRBY', kept, growth, key)
      grown[tier] = (grown[tier] or 0) + growth
    end
  end
end

local function drop(step, key, score)
  call('UNLINK', key)
  call('ZREM', layout.prefix .. 'kept:' .. step, key)
  return call('DECRBY', layout.prefix .. 'size:' .. step, score % SIZES)
end

-- A tier that is over its share loses its oldest buckets. Those that rates are read from stay.
local function trim()
  for tier, growth in pairs(grown) do
    local step, seconds = unpack(layout.tiers[tier])
    local kept, sum = layout.prefix .. 'kept:' .. step, layout.prefix .. 'size:' .. step
    local size = call('INCRBY', sum, growth)
    for _ = 1, math.min(500, 20 + growth) do
      local key, score = unpack(call('ZRANGE', kept, 0, 0, 'WITHSCORES'))
      local age = key and now - (math.floor(score / SIZES) + 1) * step
      if not key or (age < seconds and (size <= tier_share() or age < LEAST_KEPT)) then break end
      size = drop(step, key, score)
    end
    for _, key in ipairs({kept, sum}) do call('EXPIRE', key, step + seconds) end
  end
end
