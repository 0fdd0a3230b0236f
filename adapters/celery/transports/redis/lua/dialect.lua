-- Celery's side of the ledger; core/ledger/lua/shared/base.lua describes the table.
-- A queue is a list of whole messages, pushed on the left and taken from the right.
-- A claimed message is not copied to kombu's `unacked`: what stock workers cannot see, they cannot redeliver.
local function nothing() end
local function yes() return true end
local framework = {
  pop = 'RPOP', front = 'RPUSH', back = 'LPUSH',
  started = yes, unsettled = yes, retry = yes,
  suspended = nothing, scheduled = nothing, renewed = nothing, closed = nothing,
  queued = nothing, held = nothing, failed = nothing, discard = nothing,
}

function framework.load() return {} end

-- Only where the headers are in the order in which Celery writes them.
function framework.id_if_named(name, item)
  local _, at = item:find('"task": "' .. name .. '", "id": "', 1, true)
  return at and item:match('^([%w-]+)", "shadow": null, "eta": null,', at + 1)
end

-- Tasks and worker_deduplicate_successful_tasks read this flag. It is spliced in, since cjson would round long numbers.
function framework.again(item)
  local flag, at = '"redelivered": true', item:match('^.*"delivery_info":%s*{()')
  if not at or item:sub(at, at + #flag - 1) == flag then return item end
  return item:sub(1, at - 1) .. flag .. (item:find('^%s*}', at) and '' or ', ') .. item:sub(at)
end

-- The message carries its own ETA.
function framework.schedule(_, list, item) call('LPUSH', list, item) end
