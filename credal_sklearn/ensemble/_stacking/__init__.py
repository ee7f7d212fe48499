"""The stacked classifier: its default members, their folds and their pool."""
