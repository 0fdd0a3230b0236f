-- Follows core/metrics/lua/record.lua, and returns the names of the batch's jobs that are periodic.
-- batch.periodic, with a connection's name after it, is the set that note_ends.lua describes.
local periodic = {}
for _, entry in ipairs(batch.entries) do
  if entry.connection and call('EXISTS', batch.periodic .. entry.connection) == 1 then
    for job in pairs(entry.cells) do
      if call('SISMEMBER', batch.periodic .. entry.connection, job) == 1 then periodic[#periodic + 1] = job end
    end
  end
end
return periodic
