"""Maximum margin clustering of a whole table. Only `estimator` imports scikit-learn, which loads slowly."""
