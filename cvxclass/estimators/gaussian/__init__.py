"""The estimators built on class statistics: Gaussian classifiers and projections."""
