-- Give back what silent owners hold. ARGV, if the caller is an owner: its name, and how long it may be silent.
writes()
if ARGV[3] then keep_alive(ARGV[3], tonumber(ARGV[4])) end
reap()
