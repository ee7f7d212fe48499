"""Words for users: tables, lists, warnings and missing extras."""
