"""Noticing that held-out rows are not new to a model, which would void a promise."""
