-- Some of the ledger's records, as many as one call may read. Reads only.
-- ARGV: the start of their keys, the longest element to send, then the rest of each key.
-- Replies: read, how many it got through, and records: the short fields of each that exists, key, and perhaps item and due.
local FIELDS = {'queue', 'id', 'name', 'reason', 'since', 'gate', 'started', 'tags', 'record', 'at'}
local longest, read, records = tonumber(ARGV[4]), 0, {}
while ARGV[5 + read] and not spent() do
  local key, record = P .. ARGV[3] .. ARGV[5 + read], {key = ARGV[5 + read]}
  local length = call('HSTRLEN', key, 'item')
  if length > 0 then
    for i, value in ipairs(call('HMGET', key, unpack(FIELDS))) do record[FIELDS[i]] = value or nil end
    if record.since then record.due = call('ZSCORE', P .. 'due:' .. record.queue, record.key) or nil end
    if length <= longest then record.item = blob(call('HGET', key, 'item')) end
    records[#records + 1] = record
  end
  handled, read = handled + 5000 + 2 * math.min(length, longest), read + 1
end
return reply({read = read, records = records})
