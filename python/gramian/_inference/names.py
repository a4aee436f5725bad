"""The names of coefficients and terms, however a formula may spell them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import permutations

from gramian._errors import listed

# Interactions of more factors are known only in their own order.
_MAX_PERMUTED = 4
_TOKEN = r"\*\*|\w+|\S"
_MODULE = r"\b(?:np|numpy)\."
_ALTERNATIVES = {"**": r"(?:\*\*|\^)", "^": r"(?:\*\*|\^)", "'": "['\"]", '"': "['\"]"}
_CATEGORICAL = r"(?:C|relevel|(?:relevel\()?(?:as\.)?factor)\((`[^`]*`|[^(),]+)(?:\)?,.*)?\)"
_SHORTER = [(_CATEGORICAL, r"\1"), (_CATEGORICAL, r"C(\1)"), (r"(i\(.*?), \w+=.*", r"\1)")]


def factors_of(name: str) -> list[str]:
    """The parts of an interaction: a colon in brackets, in backticks or doubled does not count."""
    factors, depth = [""], 0
    for token in re.findall(r"`[^`]*`|::|.", name, re.S):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == ":" and depth == 0:
            factors.append("")
        else:
            factors[-1] += token
    return factors


def _tokens(factor: str) -> list[str]:
    return re.findall(_TOKEN, re.sub(f"{_MODULE}|`", "", factor))


def key_of(name: str) -> tuple[str, ...]:
    """Equal for two spellings of one name."""
    factors = (" ".join(_tokens(factor)) for factor in factors_of(name))
    return tuple(sorted(factor.replace("^", "**").replace('"', "'") for factor in factors))


def pattern_of(name: str, text: str) -> str | None:
    """A regular expression for the name's spellings; None if the text cannot hold one."""
    factors = list(map(_tokens, factors_of(name)))
    tokens = [token for factor in factors for token in factor]
    if not tokens or not all(token in text or token in _ALTERNATIVES for token in tokens):
        return None

    def of_token(token: str) -> str:
        return _ALTERNATIVES.get(token) or f"(?:{_MODULE})?{re.escape(token)}"

    patterns = ["`?" + r"[\s`]*".join(map(of_token, factor)) + "`?" for factor in factors]
    orders = permutations(patterns) if len(patterns) <= _MAX_PERMUTED else [tuple(patterns)]
    return "|".join(r"\s*:\s*".join(order) for order in orders)


def columns_by_name(names: Sequence[str], terms: Sequence[str] | None) -> dict[str, list[int]]:
    """The coefficients that each name stands for: their own names first, and then the terms'.
    `C(region, ...)` also goes by `C(region)` and `region`, and `i(a, b, ref=1)` by `i(a, b)`,
    where nothing else does."""
    found: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        found.setdefault(name, []).append(j)
    by_term: dict[str, list[int]] = {}
    for j, term in enumerate(terms or ()):
        by_term.setdefault(term, []).append(j)
    found |= {term: columns for term, columns in by_term.items() if term not in found}
    for term, columns in by_term.items():
        for long, short in _SHORTER:
            factors = (re.sub(f"^{long}$", short, factor) for factor in factors_of(term))
            found.setdefault(":".join(factors), columns)
    return found


def find(name: str, known: Sequence[str]) -> str | None:
    """The known name of which this is a spelling."""
    if name in known:
        return name
    key = key_of(name)
    matches = [each for each in known if key_of(each) == key]
    if len(matches) > 1:
        raise ValueError(f'"{name}" could be any of {listed(matches)}')
    return matches[0] if matches else None


def chosen_columns(
    wanted: str | Sequence[str], tables: Sequence[dict[str, list[int]]]
) -> list[list[list[int]]]:
    """For each wanted name, its columns in each of these results of `columns_by_name`."""
    chosen = []
    for name in [wanted] if isinstance(wanted, str) else wanted:
        own = [find(name, list(table)) for table in tables]
        if all(each is None for each in own):
            known = list(dict.fromkeys(each for table in tables for each in table))
            raise ValueError(f'no coefficient or term is named "{name}"; there are {listed(known)}')
        chosen.append([[] if n is None else t[n] for n, t in zip(own, tables, strict=True)])
    return chosen


class ByName(dict[str, float]):
    """A dict that also finds its keys by their other spellings."""

    def __missing__(self, name: object) -> float:
        if not isinstance(name, str) or (own := find(name, list(self))) is None:
            raise KeyError(name)
        return self[own]
