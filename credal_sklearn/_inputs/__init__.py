"""Checking and reading what users give: rows, labels, segments and prices."""
