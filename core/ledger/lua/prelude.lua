-- The first part of every ledger script.
-- ARGV[1] is the ledger's key prefix and ARGV[2] the framework's; a script's own arguments follow.
local P, FRAMEWORK_PREFIX = ARGV[1], ARGV[2]
local call = redis.call
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6

-- Lua's own formatting keeps 14 digits, which would drop the microseconds that keep holds in order.
local function stamp(seconds) return string.format('%.6f', seconds) end
local NOW = clock[1] .. '.' .. ('00000' .. clock[2]):sub(-6) -- stamp(now), without the cost of formatting a number

local function fields(flat)
  local found = {}
  for i = 1, #flat, 2 do found[flat[i]] = flat[i + 1] end
  return found
end

-- A reply is a line of JSON with named fields, and then the byte strings that `blob` has given it the places of.
-- It is one string, which a client parses many times faster than a list.
local blobs, sizes, missing = {'', '\n'}, {}, {}

local function blob(bytes)
  blobs[#blobs + 1], sizes[#sizes + 1] = bytes, #bytes
  return #sizes - 1
end

local function reply(answer)
  answer.missing, answer.sizes = missing[1] and missing, sizes[1] and sizes
  blobs[1] = cjson.encode(answer)
  return table.concat(blobs)
end
