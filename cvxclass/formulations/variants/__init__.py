"""Ready-made variants of the SVM. Each is also an example of how to state one."""
