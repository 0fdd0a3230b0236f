-- Write messages from the broker to their inboxes, less those that are there already, and measure some inboxes.
-- A receipt is a member of receipts:QUEUE. Its score is when the broker was known to have our acknowledgement, and is
-- a week ahead until then. A broker that is killed forgets its last acknowledgements, so receipts outlast them.
-- With an 'r' after it, it says when a redelivery was stored whose first delivery had not been.
-- ARGV: the receiver's name, the batch's number, when it connected and the earliest that these messages can have
--   reached it (or '' for now), and as JSON the queues to measure;
--   then for each message: queue, receipt, item, 'new', 'redelivered', 'from_outbox' or 'acknowledged', and the terms
--   of the hold that it needs until it is due, or ''.
-- Replies: now, lengths, copies (how many messages were dropped), and held, by queue.
local WEEK, DAY, RECENT, FEWEST = 7 * 86400, 86400, 60, 5000
local connected, since, batch_key = tonumber(ARGV[5]) or now, tonumber(ARGV[6]) or now, P .. 'batch:' .. ARGV[3]
local copies, touched, lengths, early = 0, {}, {}, {}
local in_doubt_until = tostring(math.ceil(now + WEEK))

local function is_copy(receipts, receipt, kind)
  -- The caller may have lost its connection, and the redelivery have overtaken it.
  if kind == 'new' then return (tonumber(call('ZSCORE', receipts, receipt .. 'r')) or 0) >= since end
  local at = tonumber(call('ZSCORE', receipts, receipt))
  if kind == 'from_outbox' then return at end
  -- This is another message with the same bytes only if the broker had the acknowledgement before it sent this, and has
  -- not restarted since. A later one may be of a redelivery that has overtaken the caller.
  if at and (at > math.min(now, since) or at < connected) then return true end
  call('ZADD', receipts, NOW, receipt .. 'r')
end

local function trim(receipts)
  local lapsed, old = call('ZCOUNT', receipts, '-inf', stamp(now - DAY)), call('ZCOUNT', receipts, '-inf', stamp(now - RECENT))
  local surplus = math.min(math.max(lapsed, old - FEWEST), 2000)
  if surplus > 0 then call('ZREMRANGEBYRANK', receipts, 0, surplus - 1) end
  call('EXPIRE', receipts, WEEK)
end

local function store(queue, receipt, item, kind, terms)
  local receipts = P .. 'receipts:' .. queue
  if kind == 'acknowledged' then return call('ZADD', receipts, 'XX', NOW, receipt) end
  terms = terms ~= '' and cjson.decode(terms)
  if is_copy(receipts, receipt, kind) then
    copies = copies + 1
  elseif terms and terms.due > now then
    hold(queue, FRAMEWORK_PREFIX .. queue, item, terms)
    redis.pcall('HINCRBY', P .. 'pulled', queue, 1) -- an error here would have the job held again
    early[queue] = (early[queue] or 0) + 1
  else
    call(framework.back, FRAMEWORK_PREFIX .. queue, item)
  end
  call('ZADD', receipts, in_doubt_until, receipt)
  touched[queue] = receipts
end

-- A repeat, after a lost reply or an error, goes on from the first message that was not stored.
local batch, next_place = (call('GET', batch_key) or '0 0'):match('^(%d+) (%d+)$')
local problem
if tonumber(batch) <= tonumber(ARGV[4]) then
  local at = batch == ARGV[4] and tonumber(next_place) or 8
  local function note_progress() call('SET', batch_key, ARGV[4] .. ' ' .. at, 'EX', DAY) end
  note_progress() -- no `writes()`: a full Redis refuses this, and the backlog stays with the broker
  problem = select(2, pcall(function()
    while ARGV[at] do
      store(unpack(ARGV, at, at + 4))
      at = at + 5
    end
  end))
  note_progress()
end
for queue, receipts in pairs(touched) do
  framework.queued(queue)
  trim(receipts)
end
if problem then error(problem) end
for _, queue in ipairs(cjson.decode(ARGV[7])) do lengths[queue] = call('LLEN', FRAMEWORK_PREFIX .. queue) end
return reply({now = NOW, lengths = lengths, copies = copies, held = early})
