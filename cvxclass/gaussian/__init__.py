"""The models built on class statistics: Gaussian classifiers, Fisher's discriminant and PCA."""
