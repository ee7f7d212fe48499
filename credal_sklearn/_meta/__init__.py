"""What an estimator needs in order to wrap, split for and refit another."""
