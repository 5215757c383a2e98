"""Solving any convex program through its conic form."""
