"""Residuals, gaps and reports, computed from the data by code that imports no solver."""
