"""What the hosts share in the store: the roster, pauses and orders, the activity log and the election."""
