"""The keywords that settle how data is read."""

from __future__ import annotations

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """What settles an ambiguous file. None means that the file itself decides."""

    sep: str | None = None
    decimal: str | None = None
    skip: int | None = None
    nrows: int | None = None
    encoding: str | None = None
    na: Sequence[str] | None = None
    date_format: str | None = None
    totals: Literal["drop", "keep"] | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n'):
            raise ValueError(f"sep must be one character, and no quote or line end: {self.sep!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        for name, count in ("skip", self.skip), ("nrows", self.nrows):
            if count is not None and count < 0:
                raise ValueError(f"{name} must be 0 or more, not {count}")
        if self.totals not in (None, "drop", "keep"):
            raise ValueError(f"totals must be 'drop' or 'keep', not {self.totals!r}")
        try:
            if self.encoding:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not a known encoding") from None
        if self.na is not None:
            marks = [self.na] if isinstance(self.na, str | int | float) else self.na
            object.__setattr__(self, "na", tuple(map(str, marks)))

    def given(self) -> list[str]:
        return [name for name in self.__dataclass_fields__ if getattr(self, name) is not None]

    def refuse(self, names: Collection[str], data: str) -> None:
        """An option that would have no effect is an error."""
        for name in self.given():
            if name in names:
                given = option(name, getattr(self, name))
                raise ValueError(f"{given} does not apply to {data}; leave it out")

    @cached_property
    def units(self) -> dict[str, str]:
        """The currency or percent sign met in each column, which all files must share."""
        return {}


def option(name: str, value: object) -> str:
    """An option as it is written in Python and in the shell, for error messages."""
    flag = f"--{name.replace('_', '-')}{'=' if str(value).startswith('-') else ' '}"
    return f"{name}={value!r} ({flag}{value!r})"
