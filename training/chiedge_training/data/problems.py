"""What the readers repaired, assumed or left out."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from chiedge_runtime.errors import ChiedgeError


def printable(text: object) -> str:
    """Users' text on one line, with anything that could steer a terminal escaped."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def excerpt(text: str) -> str:
    """Users' text in quotes, short enough for a message."""
    return f"'{text[:100]}...'" if len(text) > 100 else f"'{text}'"


class DataError(ChiedgeError):
    """A fault that stops the loading of a set."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.cause}")


class UnreadableFile(DataError):
    """A damaged file. Where it concerns one image, that image is left out and loading goes on."""


@dataclass(frozen=True)
class Problem:
    """One finding about one file.

    Attributes:
        kind: what is wrong and what was done, in the same words for every file.
        detail: what is particular to this case.
    """

    path: Path
    kind: str
    detail: str = ""

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.kind}" + (f" ({self.detail})" if self.detail else ""))


def group_problems(problems: Iterable[Problem]) -> list[list[Problem]]:
    """The problems by kind, the commonest kind first."""
    groups: dict[str, list[Problem]] = {}
    for problem in problems:
        groups.setdefault(problem.kind, []).append(problem)
    return sorted(groups.values(), key=len, reverse=True)


def summarise_problems(problems: Iterable[Problem]) -> list[str]:
    """One line for each kind of problem: its first case, and how many more there are."""
    return [
        f"{first}, and {len(others):,} more like it" if others else str(first)
        for first, *others in group_problems(problems)
    ]
