"""How far any fitted model is from the optimum of the problem that it solves."""
