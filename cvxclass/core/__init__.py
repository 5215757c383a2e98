"""Errors, validation, threads, the training rows and the stated program."""
