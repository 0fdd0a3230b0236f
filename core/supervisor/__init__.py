"""`watchbill run`: a master starts one pool for each supervisor, and a pool forks workers and a sidecar."""
