"""A text file with ``#`` comments, read line by line, with errors that name the file and line."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from fastsom.storage.atomic import FilePath

QUOTED_LENGTH = 60


class Lines:
    """A file's lines that are neither blank nor comments, one at a time.

    Attributes
    ----------
    current : str
        The line at hand, or "" past the last.
    number : int
        Its place in the file, from 1.
    comments : list of str
        The comments so far, without their ``#``.
    """

    def __init__(self, file: Iterable[str]) -> None:
        self._numbered = enumerate(map(str.strip, file), 1)
        self.comments: list[str] = []
        self.number, self.current = 0, ""
        self.advance()

    def advance(self) -> None:
        """Go to the next line."""
        for number, line in self._numbered:
            if line.startswith("#"):
                self.comments.append(line[1:])
            elif line:
                self.number, self.current = number, line
                return
        self.current = ""

    def unexpected(self, expected: str) -> ValueError:
        """Return the error for a line that is not what the format has there."""
        if not self.current:
            return ValueError(f"It ends where {expected} should follow. It may be cut off.")
        shown = self.current[:QUOTED_LENGTH] + "..." * (len(self.current) > QUOTED_LENGTH)
        return ValueError(f"Line {self.number} should be {expected}, but is {shown!r}.")

    def setting(self, name: str, default: str | None = None) -> Any:
        """Return the value in a comment ``# name = value``."""
        pairs = (comment.partition("=") for comment in self.comments)
        words = name.split()
        return next((value.strip() for key, _, value in pairs if key.split() == words), default)


@contextmanager
def reading(path: FilePath, encoding: str) -> Iterator[Lines]:
    """Open a text file, and name it in the errors of the block."""
    with open(path, encoding=encoding) as file:
        try:
            yield Lines(file)
        except UnicodeError as error:
            raise ValueError(
                f"Cannot read {path}. It is not {encoding} text. Pass its encoding, such as "
                "encoding='latin-1'. For a file from save, use fastsom.load."
            ) from error
        except ValueError as error:
            raise ValueError(f"Cannot read {path}. {error}") from None
