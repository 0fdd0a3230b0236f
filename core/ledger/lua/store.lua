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

local function is_copy(receipts, receipt, kind)
  -- The caller may have lost its connection, and the redelivery have overtaken it.
  if kind == 'new' then return (tonumber(call('ZSCORE', receipts, receipt .. 'r')) or 0) >= since end
  local at = tonumber(call('ZSCORE', receipts, receipt))
  if kind == 'from_outbox' then return at end
  -- If the broker has had its acknowledgement and not restarted since, this is another message with the same bytes.
  if at and (at > now or at < connected) then return true end
  call('ZADD', receipts, stamp(now), receipt .. 'r')
end

local function trim(receipts)
  local lapsed, old = call('ZCOUNT', receipts, '-inf', stamp(now - DAY)), call('ZCOUNT', receipts, '-inf', stamp(now - RECENT))
  local surplus = math.min(math.max(lapsed, old - FEWEST), 2000)
  if surplus > 0 then call('ZREMRANGEBYRANK', receipts, 0, surplus - 1) end
  call('EXPIRE', receipts, WEEK)
end

-- No `writes()`: a full Redis refuses this, and the backlog stays with the broker. A repeat after a lost reply is skipped.
if tonumber(call('SET', batch_key, ARGV[4], 'EX', DAY, 'GET') or 0) < tonumber(ARGV[4]) then
  for i = 8, #ARGV, 5 do
    local queue, receipt, kind = ARGV[i], ARGV[i + 1], ARGV[i + 3]
    local receipts = P .. 'receipts:' .. queue
    if kind == 'acknowledged' then
      call('ZADD', receipts, 'XX', stamp(now), receipt)
    else
      local terms = ARGV[i + 4] ~= '' and cjson.decode(ARGV[i + 4])
      if is_copy(receipts, receipt, kind) then
        copies = copies + 1
      elseif terms and terms.due > now then
        hold(queue, FRAMEWORK_PREFIX .. queue, ARGV[i + 2], terms)
        call('HINCRBY', P .. 'pulled', queue, 1)
        early[queue] = (early[queue] or 0) + 1
      else
        call(framework.back, FRAMEWORK_PREFIX .. queue, ARGV[i + 2])
      end
      call('ZADD', receipts, math.ceil(now + WEEK), receipt)
      touched[queue] = receipts
    end
  end
end
for queue, receipts in pairs(touched) do
  framework.queued(queue)
  trim(receipts)
end
for _, queue in ipairs(cjson.decode(ARGV[7])) do lengths[queue] = call('LLEN', FRAMEWORK_PREFIX .. queue) end
return reply({now = stamp(now), lengths = lengths, copies = copies, held = early})
