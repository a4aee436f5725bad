"""gramian's spelling of what users of statsmodels, fixest and Stata try first."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

_ERRORS = 'cov="HC1" for robust errors, or cluster="firm"'
ERROR_KEYWORDS = {
    **dict.fromkeys(("vcov", "cov_type", "vce", "se", "robust"), _ERRORS),
    "cov_kwds": 'cluster="firm", or cov="HAC" with time= and lags=',
    "maxlags": "lags=",
}
_KEYWORDS = {
    **ERROR_KEYWORDS,
    **dict.fromkeys(("groups", "clusters"), 'cluster="firm", or by="firm" for a fit of each'),
    **dict.fromkeys(("subset", "query", "if"), 'where="year >= 2000"'),
    **dict.fromkeys(("absorb", "fe", "fixef", "entity_effects"), "the effects as in y ~ x | firm"),
    **dict.fromkeys(("weight", "sample_weight", "aweight", "aweights"), 'weights="w"'),
    **dict.fromkeys(("pweight", "pweights"), 'weights="w", cov="HC1"'),
    **dict.fromkeys(
        ("freq_weights", "fweight", "fweights"), 'weights="w", weight_kind="frequency"'
    ),
    **dict.fromkeys(("fit_intercept", "noconstant"), "y ~ 0 + x for no intercept"),
    "offset": "it as a term: y ~ x + offset(z)",
    "split": 'by="region"',
    "missing": "nothing, since rows with a missing value are always dropped",
}
_STATA = {
    r"i\.(.+)": r"C(\1)",
    r"i?b(\d+)\.(.+)": r"C(\2, Treatment(\1))",
    r"c\.(.+)": r"\1",
}


def check_call(formula: object, data: object, keywords: Iterable[str]) -> None:
    """Of `ols`."""
    if isinstance(data, str) and "~" in data and not (isinstance(formula, str) and "~" in formula):
        raise TypeError(f"the formula must be text and come first: write ols({data!r}, data)")
    if not isinstance(formula, str):
        kind = type(formula).__name__
        raise TypeError(f"the formula must be text, such as 'y ~ x', not a {kind}")
    check_keywords(keywords, _KEYWORDS)


def check_keywords(keywords: Iterable[str], spellings: Mapping[str, str]) -> None:
    for keyword in keywords:
        if keyword in spellings:
            raise TypeError(f"unexpected keyword argument {keyword!r}; write {spellings[keyword]}")


def check_columns(named: Iterable[str], header: Sequence[str]) -> None:
    """Stata's prefixes make names that no column has."""
    for name in (name for name in named if "." in name and name not in header):
        for pattern, spelling in _STATA.items():
            if (found := re.fullmatch(pattern, name)) and found.groups()[-1] in header:
                raise ValueError(f"there is no column {name!r}; write {found.expand(spelling)}")
        if re.match(r"[LFD]\d*\.", name) and name.partition(".")[2] in header:
            raise ValueError(f"a formula has no lags or differences; add {name} as a column first")
