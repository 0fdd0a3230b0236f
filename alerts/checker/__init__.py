"""Running the checks, on one host of the fleet at a time."""
