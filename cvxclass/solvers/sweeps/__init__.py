"""Many related SVMs, each started from another: over C, over folds, or without a row."""
