"""Composite problems whose weights have only a ridge, solved for a multiplier per row."""
