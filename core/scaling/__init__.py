"""How many processes to run: the live balancer, capacity planning and the simulator."""
