"""Measuring the memory that an action allocates."""

import tracemalloc


def peak_memory(action):
    """Call `action` twice, and return the lower of its two peaks, in bytes.

    One call may also pay for a first import, or for Python rebuilding its table of interned
    strings, which takes megabytes and falls on whichever test happens to fill it.
    """
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        try:
            action()
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)
