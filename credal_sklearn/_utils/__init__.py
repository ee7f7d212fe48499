"""Plumbing: inputs, tables, meta-estimators, arithmetic, messages and storage."""
