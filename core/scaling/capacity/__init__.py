"""How many processes a load needs: by queueing theory, and by simulation."""
