"""RQ's jobs under `watchbill run`."""
