-- Follows core/metrics/lua/merge.lua. Defines `append_history`, which takes a batch from writer.py.
-- There are two logs. "successes" has the jobs that succeeded at once, and is the first to lose its oldest.
-- "notable" has every entry of any other job, and of those with a monitored tag. Keys, after the prefix:
--   LOG        sorted set: page -> when it was last written. A page is named for the millisecond in which it began.
--   LOG:PAGE   a string of lines, oldest first; entry.py describes them
--   states     sorted set, for the jobs that did not succeed at once: job -> its last page * 8 + its state
local function append_history(batch, age)
  if #batch.rows == 0 then return end
  local H, retention = batch.prefix, math.ceil(batch.retention)
  local DONE, FAILED = 0, 2
  local limit = batch.max_bytes > 0 and batch.max_bytes or default_bytes(64 * 2 ^ 20)
  -- A full page fits one of the allocator's sizes, so counting pages counts bytes.
  local page_bytes = math.max(4096, math.min(32768, 2 ^ math.floor(math.log(limit / 32) / math.log(2))))
  local PAGE_OVERHEAD, STATE_BYTES = 300, 130

  -- Returns the page. One that is filled slowly is ended early, so that its first lines expire about on time.
  local open = {}
  local function page_for(log, bytes)
    local page = open[log]
    if not page then
      local name = call('ZRANGE', H .. log, -1, -1)[1] or '0'
      page = {name = name, size = call('STRLEN', H .. log .. ':' .. name), lines = {}}
    end
    if page.size + bytes > page_bytes - 16 or now - page.name / 1000 > retention / 10 then
      local name = string.format('%d', math.max(now * 1000, page.name + 1))
      page = {name = name, size = 0, lines = {}, previous = page}
    end
    open[log], page.size = page, page.size + bytes
    return page
  end

  local function write(log, page, ended)
    if page.previous then write(log, page.previous, true) end
    local key = H .. log .. ':' .. page.name
    if #page.lines > 0 then
      call('APPEND', key, table.concat(page.lines))
      call('EXPIRE', key, retention)
      -- The last page must stay the last, even if the clock has stepped back.
      local latest = call('ZRANGE', H .. log, -1, -1, 'WITHSCORES')[2]
      call('ZADD', H .. log, math.max(now, latest or 0), page.name)
    end
    local text = ended and call('GET', key)
    if text then call('SET', key, text, 'KEEPTTL') end -- gives back the room that APPEND keeps spare
  end

  local monitored = {}
  for _, tag in ipairs(next(batch.tagged) and call('SMEMBERS', batch.monitored) or {}) do
    for _, number in ipairs(batch.tagged[tag] or {}) do monitored[number] = true end
  end

  local stored, states = call('ZMSCORE', H .. 'states', unpack(batch.jobs)), {}
  for number, row in ipairs(batch.rows) do
    local job, text, ago, state, attempt = batch.jobs[number], unpack(row)
    local before = states[job] or stored[number] and stored[number] % 8
    local eventful = before or state ~= DONE or attempt ~= 1
    local line = string.format('[%.3f,', now - age - ago) .. text
    local page = page_for((eventful or monitored[number]) and 'notable' or 'successes', #line)
    page.lines[#page.lines + 1] = line
    if eventful then
      -- A job that a person has retried may end before the decision is written.
      states[job] = attempt == 0 and before ~= FAILED and before or state
      call('ZADD', H .. 'states', page.name * 8 + states[job], job)
    end
  end
  for log, page in pairs(open) do
    write(log, page)
    call('EXPIRE', H .. log, retention)
  end
  if next(states) then call('EXPIRE', H .. 'states', retention) end

  local function drop_oldest(log)
    local name = call('ZPOPMIN', H .. log)[1]
    call('UNLINK', H .. log .. ':' .. name)
    if log == 'notable' then call('ZREMRANGEBYSCORE', H .. 'states', '-inf', name * 8 + 7) end
  end

  local function expired(log) return call('ZCOUNT', H .. log, '-inf', now - retention) > 0 and log end

  -- Successes keep a tenth, so that a flood of failures does not hide the jobs that have just been done.
  local function over_the_limit()
    local successes, notable = call('ZCARD', H .. 'successes'), call('ZCARD', H .. 'notable')
    local each = page_bytes + PAGE_OVERHEAD
    -- The two open pages may each have as much again spare.
    if (successes + notable + 2) * each + call('ZCARD', H .. 'states') * STATE_BYTES <= limit then return end
    if successes > 1 and (successes * each > limit / 10 or notable <= 1) then return 'successes' end
    return notable > 1 and 'notable'
  end

  for _ = 1, 10 + 200000 / page_bytes do -- more than a batch adds, so that a lowered limit is reached in time
    local log = expired('successes') or expired('notable') or over_the_limit()
    if not log then break end
    drop_oldest(log)
  end
end
