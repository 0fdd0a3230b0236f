-- The failed list. Only the scripts about failed jobs include it.
--   failed:job:ID         hash: record (JSON), traceback, list, item, indexes, at, and
--                           data      empty, or in an entry of an earlier release a copy of the framework's record
--                           refers    the key of the framework's record, if that holds the payload
--                           preview   the start of a large payload, as JSON
--                           class     the exception's name with its module
--                           measured  present once the entry is in failed:sizes
--   failed:all            sorted set: id -> time
--   failed:by:FIELD:VALUE the same, for one queue, job, reason, exception or tag
--   failed:expiring       the same, without the jobs that await a person, which only a person may remove
--   failed:lapsing        sorted set: id -> when the framework's record expires, if that is within the retention
--   failed:exceptions     sorted set: exception -> count
--   failed:classes        sorted set: exception with its module -> when it was last raised
--   failed:sizes          sorted set: id -> bytes, negative for a job that awaits a person
--   failed:totals         hash: bytes, awaiting_bytes, missing, evicted_at, and how many each limit has evicted
--   failed:audit          hash: the cursors of failed_audit.lua, and when it is next due
--
-- A framework that keeps each job in a hash of its own adds to its dialect:
--   record_key(item)      the key of that hash
--   keep(queue, item)     stop it from expiring
--   dropped(queue, item)  whether a hash that is gone was deleted on purpose, as its job failed
local F = P .. 'failed:'

local function awaits_person(reason) return reason == 'crashed' or reason == 'in_doubt' end

-- The allocator hands out four sizes for each doubling.
local function allocated(length)
  local step = math.max(16, 2 ^ (math.floor(math.log(length + 10) / math.log(2)) - 2))
  return math.ceil((length + 10) / step) * step
end

-- Worked out from lengths, since a hosted Redis may refuse MEMORY USAGE.
local function hash_bytes(key)
  local bytes = 200 + #key
  for _, field in ipairs(call('HKEYS', key)) do bytes = bytes + 56 + allocated(call('HSTRLEN', key, field)) end
  return bytes
end

local function count_size(size, sign)
  call('HINCRBY', F .. 'totals', 'bytes', sign * math.abs(size))
  if size < 0 then call('HINCRBY', F .. 'totals', 'awaiting_bytes', sign * -size) end
end

local function unmeasure(id)
  local size = call('ZSCORE', F .. 'sizes', id)
  if not size then return end
  call('ZREM', F .. 'sizes', id)
  count_size(tonumber(size), -1)
end

-- Count an entry's bytes, and keep it for good if it awaits a person. Earlier releases did neither.
local function measure(id)
  local key = F .. 'job:' .. id
  local found = call('HMGET', key, 'record', 'indexes')
  local record, size = cjson.decode(found[1]), 0
  call('HSET', key, 'measured', 1)
  for _, index in ipairs({'sizes', unpack(cjson.decode(found[2]))}) do
    -- A tag is often one job's alone, and then its index costs a whole key.
    size = size + 110 + #id + (index:find('^by:tag:') and #F + #index or 0)
  end
  size = size + hash_bytes(key)
  if awaits_person(record.reason) then
    call('ZREM', F .. 'expiring', id)
    if framework.record_key then
      local item = call('HGET', key, 'item')
      framework.keep(record.queue, item)
      size = size + hash_bytes(framework.record_key(item))
    end
    size = -size
  end
  unmeasure(id)
  call('ZADD', F .. 'sizes', size, id)
  count_size(size, 1)
  return size
end

local function uncount(exception)
  if tonumber(call('ZINCRBY', F .. 'exceptions', -1, exception)) <= 0 then call('ZREM', F .. 'exceptions', exception) end
end

-- Only the lost entry knew its queue, job and tags. Those indexes are cleaned as they are read.
local function forget_missing(id)
  call('ZREM', F .. 'expiring', id)
  if call('ZREM', F .. 'all', id) == 0 then return end
  call('HINCRBY', F .. 'totals', 'missing', 1)
  for _, reason in ipairs({'error', 'timeout', 'crashed', 'budget_spent', 'in_doubt'}) do
    call('ZREM', F .. 'by:reason:' .. reason, id)
  end
  for _, exception in ipairs(call('ZREVRANGE', F .. 'exceptions', 0, 49)) do
    if call('ZREM', F .. 'by:exception:' .. exception, id) == 1 then return uncount(exception) end
  end
end

local function forget(id)
  local key = F .. 'job:' .. id
  local found = call('HMGET', key, 'indexes', 'record', 'class')
  unmeasure(id)
  if not found[1] then return forget_missing(id) end
  for _, index in ipairs(cjson.decode(found[1])) do call('ZREM', F .. index, id) end
  uncount(cjson.decode(found[2]).exception)
  if found[3] and call('EXISTS', F .. 'by:exception:' .. found[3]) == 0 then call('ZREM', F .. 'classes', found[3]) end
  call('UNLINK', key)
end

-- Drop an entry whose job is no longer in Redis. Returns whether the job is gone.
local function drop_if_gone(id)
  local found = call('HMGET', F .. 'job:' .. id, 'at', 'refers')
  if found[1] and not (found[2] and call('EXISTS', found[2]) == 0) then return false end
  -- An ordinary failure is meant to expire with the framework's record.
  local awaited = found[1] and not call('ZSCORE', F .. 'expiring', id)
  if awaited then call('HINCRBY', F .. 'totals', 'missing', 1) end
  forget(id)
  return true
end

-- `configured` is [failed] max_mb in bytes, or '' for the default.
local function max_bytes(configured)
  if configured ~= '' then return tonumber(configured) end
  local info = redis.pcall('INFO', 'memory')
  local maxmemory = type(info) == 'string' and tonumber(info:match('\nmaxmemory:(%d+)')) or 0
  return math.min(256 * 2 ^ 20, maxmemory > 0 and math.floor(maxmemory / 10) or math.huge)
end

local function total(field) return tonumber(call('HGET', F .. 'totals', field) or 0) end

local function evict(id, limit)
  if drop_if_gone(id) then return end
  if call('HEXISTS', F .. 'job:' .. id, 'measured') == 0 and measure(id) < 0 then return end
  forget(id)
  call('HINCRBY', F .. 'totals', limit, 1)
  if limit ~= 'retention' then call('HSET', F .. 'totals', 'evicted_at', NOW) end
end

-- Evict a batch, oldest first. Returns whether there may be more to evict.
local function trim(retention, most_jobs, most_bytes)
  local before = total('bytes')
  for _ = 1, 50 do
    local bytes = total('bytes')
    if before - bytes > 4e6 then break end -- Redis frees a small hash on its main thread, however long its values
    local oldest = call('ZRANGE', F .. 'expiring', 0, 0, 'WITHSCORES')
    local limit = oldest[1] and (tonumber(oldest[2]) <= now - retention and 'retention'
      or call('ZCARD', F .. 'expiring') > most_jobs and 'max_jobs' or bytes > most_bytes and 'max_mb')
    if not limit then return false end
    evict(oldest[1], limit)
  end
  return true
end
