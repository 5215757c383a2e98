"""The route for any convex or mixed-integer program: CVXPY's conic form."""
