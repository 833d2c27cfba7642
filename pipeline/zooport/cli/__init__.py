"""This is the `zooport` command. Commands import their modules late, so `--help` is quick."""

from __future__ import annotations

import atexit
import gc
import io
import logging
import os
import signal
import sys
from typing import Any, NoReturn

import click

from zooport.cli import browse, promotion, runs, upkeep
from zooport.cli.flags import FAILED, INTERRUPTED, WRONG_USAGE, example
from zooport.terminal.text import safe
from zooport_codecs import __version__
from zooport_codecs.errors import UsageError, ZooportError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            _stop("interrupted", INTERRUPTED)
        except ZooportError as error:
            _stop(str(error), WRONG_USAGE if isinstance(error, UsageError) else FAILED)
        except BrokenPipeError:
            raise
        except OSError as error:
            _stop(str(error), FAILED)


def _stop(message: str, status: int) -> NoReturn:
    for line in message.split("\n"):
        click.echo(f"error: {safe(line)}", err=True)
    sys.exit(status)


@click.group(
    cls=_Commands,
    commands=[*runs.COMMANDS, *browse.COMMANDS, *promotion.COMMANDS, *upkeep.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=example("zooport convert zoo store", "zooport ls store", "zooport export store out"),
)
@click.version_option(__version__, message="zooport %(version)s")
def cli() -> None:
    """Convert, optimise and verify a zoo of neural nets, and keep it in a versioned store.

    SOURCE, STORE and DEST are paths or fsspec URLs. The exit status is 0 if all is well, 1 if the
    command failed, 2 for wrong usage, 3 if some models failed, and 130 if interrupted.
    """


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads delays every command
    gc.set_threshold(100_000)  # imports and plans make many objects, and hardly any garbage
    atexit.register(gc.freeze)  # nor is it worth looking for garbage on the way out
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a stream that is closed is None
            stream.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    logging.getLogger("zooport").addHandler(handler)
    # Libraries log the errors that we report ourselves, and may quote credentials as they do.
    logging.getLogger().addHandler(logging.NullHandler())
    cli(prog_name="zooport")
