"""Dates in text, as days since 1970. dateutil and pandas recognise the spellings."""

from __future__ import annotations

import re
import warnings
from contextlib import suppress
from datetime import datetime

import dateutil.parser
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from gramian._readers.records import Numbers, to_numbers

# One column may mix this many spellings, such as dates with and without a time.
_MAX_SPELLINGS = 8
# Dates even if no order of their parts makes sense: in digits, as SAS writes a time, with a month
# in any language, and as in China, Japan and Korea.
_has_date_shape = re.compile(
    r"(\d\d?|\d{4})([-/.])\d\d?\2(\d\d|\d{4})(?![-/.\d])|\d\d[A-Za-z]{3}\d+:"
    r"|\d\d?\.?[- ](de )?[^\W\d]{3,}\.?[- ](de )?(19|20)\d\d\b|\d{4}[年년] ?\d\d?[月월]"
).match


def is_date(text: str) -> bool:
    """Whether text names a day, or a month of some year. "3/4" and "18-24" do not."""
    if _has_date_shape(text):
        return True
    if not re.search(r"\d[-/. ]+\w|[^\W\d]{3}\W*\d|\d{8}T", text):
        return False
    try:  # A part that the text leaves out is taken from the default.
        a, b = (
            dateutil.parser.parse(text, default=default, ignoretz=True)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
    except (ValueError, ArithmeticError):
        return False
    has_year = a.year == b.year and (a.day == b.day or 1800 < a.year < 2200)
    return a.month == b.month and (has_year or bool(re.search(r"[^\W\d]{3}", text)))


def iso_days(text: pa.Array) -> Numbers | None:
    """The quick way, if all of the text is in ISO 8601."""
    for zone in None, "UTC":
        with suppress(pa.ArrowInvalid):
            text[:1].cast(pa.timestamp("us", zone))  # Failing on every value takes long.
            return to_numbers(text.cast(pa.timestamp("us", zone)))
    return None


def formatted_days(text: pa.Array, spelling: str) -> Numbers:
    """By a format of `strptime`; NaN where it does not fit."""
    text = pc.if_else(pc.match_substring_regex(text, r"\d"), text, None)  # pandas reads "now".
    times = pd.to_datetime(text.to_pandas(), format=spelling, errors="coerce", utc=True)
    return to_numbers(pa.array(times))


def _spelling(text: str, order: str) -> str | None:
    """The format of one date with a four-digit year. 01.02.2024 always has the day first."""
    # pandas knows months only as "Jan", and hours only where both clocks agree.
    text = re.sub(r"\d+(:[\d:.]+ ?)[AP]M", r"11\1AM", text, flags=re.IGNORECASE)
    text = re.sub(r"(?!UTC|GMT)\b[A-Za-z]{3,}", lambda word: word[0].title(), text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That the day comes first.
        found = guess_datetime_format(text)
    if not found or not re.search("%Y.*%[mbB]|%[mbB].*%Y", found):
        return None
    found = re.sub(r"^%[dm]([-/ ])%[dm]", rf"%{order[0]}\1%{order[1]}", found)
    return re.sub(r"^%m\.%d", "%d.%m", found)


def recognised_days(text: pa.Array, order: str) -> Numbers:
    """NaN where the spelling is unknown. `order`, "dm" or "md", says how to read 01/02/2024."""
    days = np.full(len(text), np.nan)
    for _ in range(_MAX_SPELLINGS):
        left = np.flatnonzero(np.isnan(days))
        if not len(left) or not (spelling := _spelling(text[left[0]].as_py(), order)):
            break
        days[left] = formatted_days(text.take(left), spelling)
        if np.isnan(days[left[0]]):
            break
    return days
