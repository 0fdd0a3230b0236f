"""One attempt at a job, on any kind of worker: its timeout, the retry decision and how it ends."""
