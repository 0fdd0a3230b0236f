-- Remove a batch of failed jobs that are past their retention. ARGV: retention, most jobs kept.
return trim(tonumber(ARGV[3]), tonumber(ARGV[4]))
