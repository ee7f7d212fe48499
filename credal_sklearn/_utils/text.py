"""Plain text: tables, labels and lists."""


def format_table(table: list[list[str]]) -> str:
    """Align the first column to the left, and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, others)]).rstrip()
        for name, *cells in table
    )


def quote(label: object) -> str:
    """A class or a segment, as it reads in a sentence."""
    return repr(str(label)) if isinstance(label, str) else str(label)


def first_few(items: list[str], separator: str = ", ", limit: int = 10) -> str:
    """Join a list, of which a sentence can bear only so much."""
    rest = [f"and {len(items) - limit} more"] * (len(items) > limit)
    return separator.join(items[:limit] + rest)
