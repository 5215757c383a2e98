"""Exact leave-one-out."""
