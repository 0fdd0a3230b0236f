-- Follows core/waits/lua/budget.lua. A large message without its body, if its headers describe it.
local function without_body(item)
  local _, opening = item:find('"body":', 1, true)
  opening = opening and item:match('^%s*"()', opening + 1)
  local closing = opening and item:find('"', opening, true)
  if not closing or #item - (closing - opening) > LARGE or item:sub(closing - 1, closing - 1) == '\\' then return end
  return item:sub(1, opening - 1) .. item:sub(closing)
end

-- For measuring. Protocol 1 has the ETA in its body, so such a message stays whole.
local function measurable(item)
  local rest = #item > LARGE and without_body(item)
  return rest and rest:find('"task":', 1, true) and rest or item
end

-- For a person, or to tell what kind of thing it is.
local function preview(item)
  return #item <= LARGE and item or without_body(item) or item:sub(1, LARGE)
end
