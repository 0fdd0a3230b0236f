"""RQ's keys in Redis: where its jobs wait, and how they are read and scheduled."""
