"""Terminal I/O: escaping and wrapping text, a status line, and capturing the standard streams."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Self, TextIO

DEFAULT_COLUMNS = 80
MAX_LINE_WIDTH = 100
ELLIPSIS = " ..."
ERASE_LINE = "\r\x1b[K"
# Control characters, line separators and bidirectional overrides.
UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
ASCII_REPLACEMENTS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{NO-BREAK SPACE}", "-- ")
# Exceeds a pipe's capacity, so that one read never splits an atomic write.
READ_BYTES = 2**20


class Layout(NamedTuple):
    """Formats text for a terminal. A line takes several rows if it is wider than `columns`."""

    columns: int = DEFAULT_COLUMNS
    encoding: str = "utf-8"

    @classmethod
    def from_stream(cls, stream: TextIO) -> Self:
        columns = 0
        with suppress(OSError):
            columns = os.get_terminal_size(stream.fileno()).columns
        return cls(columns or DEFAULT_COLUMNS, stream.encoding)

    def escape_text(self, text: str) -> str:
        """Backslash-escape newlines, control characters and whatever `encoding` lacks."""
        text = text.translate(ASCII_REPLACEMENTS)
        text = UNSAFE_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)
        return text.encode(self.encoding, "backslashreplace").decode(self.encoding)

    def wrap_text(self, text: str, max_rows: int | None = None, indent: str = "") -> list[str]:
        """Escape, wrap and truncate `text`. Only spaces break a line, so paths can be copied."""
        first_token, *tokens = self.escape_text(text).split(" ")
        lines = [first_token]
        for token in tokens:
            if _measure_width(f"{lines[-1]} {token}") <= min(self.columns, MAX_LINE_WIDTH):
                lines[-1] += f" {token}"
            else:
                lines.append(indent + token)
        if max_rows is None or self.count_rows(lines) <= max_rows:
            return lines
        del lines[max_rows:]
        while self.count_rows(lines[:-1]) >= max_rows:
            lines.pop()
        max_width = (max_rows - self.count_rows(lines[:-1])) * self.columns
        return [*lines[:-1], _truncate(lines[-1], max_width)]

    def format_row(self, text: str) -> str:
        """Escape `text`, and truncate it before the last column, where a terminal would wrap."""
        text = self.escape_text(text)
        return text if _measure_width(text) < self.columns else _truncate(text, self.columns - 1)

    def count_rows(self, lines: Iterable[str]) -> int:
        return sum(max(1, -(-_measure_width(line) // self.columns)) for line in lines)


class Console:
    """Writes lines and counts their rows. On a terminal it also has a transient status line."""

    def __init__(self, stdout: TextIO, stderr: TextIO) -> None:
        self._stdout, self._stderr, self._status = stdout, stderr, ""
        self.is_interactive = stdout.isatty() and os.environ.get("TERM") != "dumb"
        self.row_count = 0

    @property
    def layout(self) -> Layout:
        """The current layout, which changes if the window is resized."""
        return Layout.from_stream(self._stdout)

    def print_lines(self, lines: list[str], is_error: bool = False) -> None:
        self.set_status("")
        self.row_count += self.layout.count_rows(lines)
        _write(self._stderr if is_error else self._stdout, "".join(f"{line}\n" for line in lines))

    def set_status(self, text: str) -> None:
        if self.is_interactive and text != self._status:
            self._status = text
            _write(self._stdout, ERASE_LINE + self.layout.format_row(text))


class StreamCapture:
    """Redirects a stream's file descriptor, which child processes inherit, into a pipe."""

    def __init__(self, stream: TextIO) -> None:
        stream.flush()
        self._stream, self._buffer = stream, b""
        fd = os.dup(stream.fileno())
        self.original = os.fdopen(fd, "w", encoding=stream.encoding, errors="backslashreplace")
        self.read_fd, write_fd = os.pipe()
        os.set_blocking(self.read_fd, False)
        os.dup2(write_fd, stream.fileno())
        os.close(write_fd)

    def read_lines(self) -> str:
        """Return the complete lines written since the last call, without blocking."""
        with suppress(BlockingIOError):
            self._buffer += os.read(self.read_fd, READ_BYTES)
        lines, _, self._buffer = self._buffer.rpartition(b"\n")
        return lines.decode(sys.getfilesystemencoding(), "backslashreplace")

    def restore_stream(self) -> None:
        self._stream.flush()
        os.dup2(self.original.fileno(), self._stream.fileno())


def get_message_template(message: str) -> str:
    """Return `message` without its numbers, paths and quoted names, to group similar messages."""
    return " ".join(token for token in message.split() if not re.search(r"[\d/']|\.\w", token))


def _measure_width(text: str) -> int:
    """Count the columns of `text`. East Asian wide characters take two."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _truncate(text: str, max_width: int) -> str:
    """Return the longest prefix of `text` that fits `max_width` columns with an ellipsis."""
    text = text[: max(max_width - len(ELLIPSIS), 0)]
    while text and _measure_width(text + ELLIPSIS) > max_width:
        text = text[:-1]
    return text + ELLIPSIS


def _write(stream: TextIO, text: str) -> None:
    # A closed pipe, as after `| head`, must not stop the jobs.
    with suppress(OSError):
        stream.write(text)
        stream.flush()
