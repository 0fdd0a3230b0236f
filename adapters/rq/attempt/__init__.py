"""One attempt at an RQ job under its policy, on any Watchbill worker."""
