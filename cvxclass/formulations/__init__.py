"""Optimization problems as the lectures state them, and their solutions."""
