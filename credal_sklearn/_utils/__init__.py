"""Paths by which stored models name classes that live elsewhere."""
