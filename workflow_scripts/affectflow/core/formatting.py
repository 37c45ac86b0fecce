"""Counts and lists in messages, and the style of figures. It imports no library, to load fast."""

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9", "#999999")
"""Okabe and Ito's colour-blind-safe palette."""
COLUMN_INCHES, PAGE_INCHES = 3.5, 7.2
"""The widths of a column and of a page in a two-column paper."""


def format_list(names: list[str], max_count: int | None = None, conjunction: str = "and") -> str:
    """Return `a, b and c` or, beyond `max_count` names, `a, b and 7 more`."""
    if max_count and len(names) > max_count + 1:
        names = [*names[:max_count], f"{len(names) - max_count} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_count(count: int, noun: str) -> str:
    """Return `1 item` or `1,200 items`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
