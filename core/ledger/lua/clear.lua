-- Drop a batch of a list's jobs. ARGV: queue, list. Returns how many.
writes()
local items = call(framework.pop, ARGV[4], 500) or {}
for _, item in ipairs(items) do framework.discard(ARGV[3], item) end
call('HINCRBY', P .. 'pulled', ARGV[3], #items)
return #items
