"""Measuring the memory that an action allocates."""

import tracemalloc


def peak_memory(action):
    """Call `action`, and return the most bytes that it had allocated at one time."""
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def lower_of_two_peaks(action):
    """Call `action` twice, and return its lower peak, for a bound of only a few megabytes.

    One call may also pay for a first import, or for Python rebuilding its table of interned
    strings, which takes megabytes and falls on whichever test happens to fill it. The calls must
    share no object that caches, or the second would hide what the first had kept.
    """
    return min(peak_memory(action), peak_memory(action))
