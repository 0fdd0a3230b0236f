"""What every framework's workers share, and the program that runs a pool."""
