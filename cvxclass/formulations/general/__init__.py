"""What any formulation gets from its ``state`` alone: solving, checks, a dual and printing."""
