-- Follows merge.lua. Defines `add_totals`. Keys, after the prefix:
--   totals       hash: a job class, as JSON [connection, queue, job] -> counts that only grow; totals.py names them
--   totals:seen  sorted set: the same classes -> when a job of each last ended
local function add_totals(P, batch, retention)
  local totals, seen = P .. 'totals', P .. 'totals:seen'
  for _, row in ipairs(batch.rows) do
    local class, other, cell = unpack(row)
    local text = call('HGET', totals, class)
    if not text and call('HLEN', totals) >= batch.most then
      local stale = call('ZRANGEBYSCORE', seen, '-inf', now - retention, 'LIMIT', 0, 1)[1]
      if stale then
        call('HDEL', totals, stale)
        call('ZREM', seen, stale)
      else
        class, text = other, call('HGET', totals, other)
      end
    end
    call('HSET', totals, class, merged(text, cell))
    call('ZADD', seen, now, class)
  end
  for _, key in ipairs(batch.rows[1] and {totals, seen} or {}) do call('EXPIRE', key, retention) end
end
