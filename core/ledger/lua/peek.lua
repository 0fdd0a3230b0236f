-- The next jobs of a list, without taking them. ARGV: list, how many at most.
-- Replies: now, and jobs, each with item and data.
local jobs = {}
while #jobs < tonumber(ARGV[4]) and not spent() do
  local item = element(ARGV[3], #jobs)
  if not item then break end
  jobs[#jobs + 1] = with_job({}, item)
end
return reply({now = NOW, jobs = jobs})
