-- Taking from and adding to the framework's own lists.
--   pulled           hash: queue -> how many jobs have left the framework's lists through us

-- The element that is `index` places from the front of a list. Nothing, too, if the key is not a list.
local function element(list, index)
  local item = redis.pcall('LINDEX', list, framework.pop == 'LPOP' and index or -1 - index)
  return not failed_call(item) and item
end

local function pop(queue, list)
  local item = redis.pcall(framework.pop, list)
  if not item or failed_call(item) then return nil end
  call('HINCRBY', P .. 'pulled', queue, 1)
  return item
end

-- False if something else has taken the list's key. The caller must then keep the job.
local function push(command, queue, list, item)
  local data, cancelled = load(item)
  if not data then
    if not cancelled then note_missing(queue, item) end
    return true
  end
  if failed_call(redis.pcall(command, list, item)) then return false end
  framework.queued(queue, item)
  call('HINCRBY', P .. 'pulled', queue, -1)
  return true
end
