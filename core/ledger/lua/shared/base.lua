-- Follows the transport's dialect in every ledger script. The other files of this folder list the ledger's keys, each
-- after the prefix P.
--   missing          hash: queue -> how many jobs' records were gone when their turn came
--
-- The dialect defines the table `framework`:
--   pop, front, back                     the commands that take from a list and add to its two ends
--   one_job_per_id                       whether an id names one job, and not perhaps several messages
--   suspended()                          whether the framework's own switch stops all workers
--   load(item)                           what a worker needs beside the element; else nil, and true if it was cancelled
--   id_if_named(name, item, data)        the job's id, if it plainly has that name and no due time
--   sent_at(item)                        if one_job_per_id: when the job was last made or queued, as text that sorts
--   again(item)                          the element to queue for a job that has started once
--   started, renewed, closed             (claim, ...) keep the framework's own record of a running job
--   unsettled(claim)                     false if the framework has already recorded how the run ended
--   is_failed(id)                        whether that end was a failure; asked only of a settled claim
--   queued, held, failed, discard        (queue, item, ...) the job's status, as the framework shows it
--   scheduled(queue)                     the key of the framework's own sorted set of later jobs, if it has one
--   schedule(queue, list, item, due)     hand a job that is not due yet back to the framework
--   retry(queue, item, data, attempts)   make a failed job ready to run; false if it is no longer failed

-- A full Redis refuses a script only until its first write. Writing nothing first lets a fleet keep its
-- leases and drain its queues, which is what frees the memory.
local function writes() call('DEL', P) end

-- No call may hold Redis for long, so loops stop once they have handled this much. Each job counts for 2 kB at least.
local handled = 0
local function spent() return handled >= 1e6 end

local function load(item)
  local data, cancelled = framework.load(item)
  handled = handled + 2000 + #item
  for _, part in ipairs(data or {}) do handled = handled + #part end
  return data, cancelled
end

local function note_missing(queue, id)
  missing[#missing + 1] = {queue = queue, id = id:sub(1, 256)}
  call('HINCRBY', P .. 'missing', queue, 1)
end

-- Queue a message where the framework's own workers find it. outbox.lua replaces this.
function framework.send(list, item) call(framework.back, list, item) end

local function failed_call(answer) return type(answer) == 'table' and answer.err end
