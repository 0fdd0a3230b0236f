"""What `watchbill init` finds in an RQ project."""
