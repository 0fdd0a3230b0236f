-- The first part of every script that writes cells; cells.py describes those.
-- ARGV[1] is JSON: {tiers = [[step, seconds kept], ...], classes, other, by_second}.
-- A bucket is the hash SERIES:STEP:START, of job class -> cell as JSON. The field '' is the total.
local call, layout = redis.call, cjson.decode(ARGV[1])
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6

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

-- `entry` is {series, ago, cells, exact}; `exact` says that it all happened in that one second.
local function merge(entry)
  local at = math.floor(now - entry.ago)
  for tier, limits in ipairs(layout.tiers) do
    local step = limits[1]
    local start = at - at % step
    local key = string.format('%s:%d:%d', entry.series, step, start)
    for job, cell in pairs(entry.cells) do
      local field, text = job, call('HGET', key, job)
      if not text and job ~= '' and call('HLEN', key) - call('HEXISTS', key, '') >= layout.classes then
        field, text = layout.other, call('HGET', key, layout.other)
      end
      call('HSET', key, field, merged(text, cell, tier == 1 and entry.exact and at % step))
    end
    call('EXPIREAT', key, start + step + limits[2])
  end
end
