"""Tables as users hold them, read column by column and turned into numbers."""
