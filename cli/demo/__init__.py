"""`watchbill demo`: a small shop under `watchbill run`, a flood, an alert and its all-clear."""
