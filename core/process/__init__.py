"""Being a process: forks, signals, channels between processes, and logs."""
