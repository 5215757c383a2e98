"""The compiled solvers of the standard SVM."""
