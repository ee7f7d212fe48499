"""Arithmetic on arrays that gives a row the same result in any batch."""
