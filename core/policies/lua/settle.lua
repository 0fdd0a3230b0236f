-- End an attempt. ARGV: token, 'success', 'error' or 'cut_off', and the result if there is one to keep.
-- Returns the key that is in doubt, if any.
writes()
return finish(ARGV[3], ARGV[4], ARGV[5])
