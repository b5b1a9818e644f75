"""The names "bird-N", which the tracker and the census issue."""

from collections.abc import Iterable

NUMBERED_PREFIX = "bird-"
MAX_DIGIT_COUNT = 15


def find_highest_number(names: Iterable[str]) -> int | None:
    """Return the highest N of any "bird-N" or bare "N", or None if there is none."""
    suffixes = (name.removeprefix(NUMBERED_PREFIX) for name in names)
    return max(
        (int(suffix) for suffix in suffixes if suffix.isdecimal() and len(suffix) <= MAX_DIGIT_COUNT),
        default=None,
    )
