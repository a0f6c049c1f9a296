"""Stands in for rounding while a program runs in float64, to measure how much rounding matters.

Run 0 changes nothing. Runs 1 and 2 move each value by the same amounts in opposite directions, so
that even a single element is moved both ways, and so do runs 3 and 4. From run 3 on values are also
rounded to their own dtype, which brings in its overflow and underflow.
"""

from typing import Any

FIRST_ROUNDED_RUN = 3
MAX_UNITS = 3


def seed(run: int) -> int:
    return (run + 1) // 2


def factors(run: int, uniform: Any, epsilon: float) -> Any:
    """What to multiply by, from a float64 tensor of draws in [0, 1)."""
    draws = uniform * 2 - 1
    units = (uniform >= 0.5) * 2 - 1 + draws * (MAX_UNITS - 1)
    return 1 + units * (epsilon if run % 2 else -epsilon)
