"""A statement as symbols: tracing, printing, and the derivation of its dual."""
