"""One supervisor's process: it claims jobs, sizes itself, enforces timeouts and recovers lost jobs."""
