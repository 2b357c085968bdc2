"""How figures are written, alike on the console, in reports and in the leaderboard."""

import math


def percent(fraction: float | None) -> str:
    return "-" if fraction is None or math.isnan(fraction) else f"{fraction:.1%}"


def decimal(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.3f}"


def size(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"


def count(number: int, noun: str) -> str:
    """`1 scan`, `2 scans`: the first word takes the plural."""
    first, space, rest = noun.partition(" ")
    return f"{number} {first}{'s' * int(number != 1)}{space}{rest}"
