"""From a formulation and its rows to a certified Solution."""
