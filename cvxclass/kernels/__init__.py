"""Kernels, and the training rows as points of their feature spaces."""
