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


def show_apart(value: float, limit: float) -> tuple[str, str]:
    """Two numbers with three digits, or as many as it takes to tell them apart."""
    for digits in range(3, 18):
        rounded = [float(f"{number:.{digits}g}") + 0 for number in (value, limit)]
        if rounded[0] != rounded[1] or value == limit:
            break
    one, other = (repr(number).removesuffix(".0") for number in rounded)
    return one, other


def first_few(items: list[str], separator: str = ", ", limit: int = 10) -> str:
    """Join a list, of which a sentence can bear only so much."""
    rest = [f"and {len(items) - limit} more"] * (len(items) > limit)
    return separator.join(items[:limit] + rest)
