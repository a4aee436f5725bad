"""The `gramian` command. Results go to standard output, and any failure is one line on stderr."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence

from gramian._text import printable
from gramian.cli._arguments import parse

_INTERRUPTED = 130
_BROKEN_PIPE = 141


def _report(level: str, message: object) -> None:
    print(f"gramian: {level}:", *map(printable, str(message).splitlines()), file=sys.stderr)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    expected = isinstance(error, ValueError | OSError | ImportError)
    return str(error) if expected else f"{type(error).__name__}: {error}"


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parse(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        _report("error", _describe(error))
        return 1
    return 0
