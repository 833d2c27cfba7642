"""Calls in another process."""

import os

import pytest

from zooport.isolation import Sandbox


class Unreadable:
    def __reduce__(self):
        return divmod, (1, 0)


def test_an_answer_that_cannot_be_unpickled_is_an_error_and_not_a_wait():
    sandbox = Sandbox()
    try:
        with pytest.raises(ZeroDivisionError):
            sandbox.call(Unreadable, timeout=60)
        assert sandbox.call(abs, -1) == 1
    finally:
        sandbox.close()


def test_no_thread_reads_from_descriptor_0():
    """On Windows, importing NumPy would deadlock."""
    sandbox = Sandbox()
    try:
        assert sandbox.call(os.read, 0, 1, timeout=60) == b""
    finally:
        sandbox.close()
