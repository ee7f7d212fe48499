"""Plumbing that all layers share. Nothing here knows about credal sets."""
