"""Composites with explicit features and a score for each class."""
