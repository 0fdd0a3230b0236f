"""RQ's periodic jobs: those of a cron config, and those that a running `rq cron` publishes."""
