"""What each command does. Their docstrings are their help."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import gramian
from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Design, Floats
from gramian._fitting.state import Fit
from gramian._fitting.storage import check_replaceable
from gramian._formula import require_tables
from gramian._inference.diagnostics import intervals
from gramian.cli._output import (
    check_picture,
    print_groups,
    print_rows,
    print_summaries,
    print_table,
)

if TYPE_CHECKING:
    from gramian._readers.source import Source


def _data(options: Namespace) -> list[str]:
    if not options.data and sys.stdin.isatty():
        raise ValueError("give a data file, or pipe one to standard input")
    return list(options.data) or ["-"]


def _keywords(options: Namespace, *names: str) -> dict[str, Any]:
    """The named options and those that say how files are read, as `ols` takes them."""
    csv = ("sep", "decimal", "skip", "nrows", "sheet", "encoding", "na", "date_format")
    return {name: getattr(options, name) for name in (*names, *csv)}


def fit(options: Namespace) -> None:
    """Fit a formula to files and print the regression table."""
    if options.by and (options.save or options.plot):
        raise ValueError("--by gives many fits, so it cannot take --save or --plot")
    if options.save:
        check_replaceable(options.save)
    if options.plot:
        check_picture(options.plot)
    if options.save and options.plot and options.save.resolve() == options.plot.resolve():
        raise ValueError(f"--save and --plot both name {options.plot}; give them a file each")
    errors = ("cov", "cluster", "time", "unit", "lags")
    names = ("where", "weights", "weight_kind", *errors, "by", "alpha", "l1", "positive", "totals")
    model = gramian.ols(options.formula, _data(options), **_keywords(options, *names))
    if options.by:
        print_groups(model, options)
        return
    if options.save:
        model.save(options.save)
    print_summaries([model], options)
    if options.plot:
        model.plot().savefig(options.plot)


def _regressor_rows(fit: Fit, source: Source) -> Iterator[Batch]:
    """A Regressor's features are plain columns, matched by name as a formula's are."""
    names = fit.schema.feature_names()
    kinds = {n: "number" if kind == "label" else kind for n, kind in source.kinds(names).items()}
    for records in source.batches(kinds, every_row=True):
        x = Design(np.asarray(records.columns[name]) for name in names)
        yield Batch(x, Design([], rows=x.rows), None, fit.schema, origin=records.place.start)


def _kept_rows(source: Source, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """Each row's values of these columns, None where missing. They are read apart from the model's
    columns, as labels, so that a date or a code is printed as it was written."""
    for records in source.batches(dict.fromkeys(names, "label"), every_row=True):
        columns = []
        for labels in map(records.labels, names):
            values = [*labels.values.to_pylist(), None]
            columns.append([values[code] for code in labels.codes.tolist()])
        yield from zip(*columns, strict=True)


def predict(options: Namespace) -> None:
    """Print a saved model's prediction for each row, as CSV."""
    require_tables()
    from gramian._readers.opening import open_source

    model = gramian.load(options.model)
    fit = model._fitted()
    fit = Fit(fit.counts, fit.schema, fit.settings._replace(missing="drop"), fit.solution)
    header = ["prediction", "lower", "upper"] if options.interval else ["prediction"]
    if fit.schema.targets > 1:
        header = [f"{column} of {y}" for y in fit.schema.response_names() for column in header]
    covariances: list[_core.Covariance] = []
    if isinstance(model, gramian.Regressor):
        batches = _regressor_rows(fit, source := open_source(_data(options), _keywords(options)))
    else:
        estimate, source = model._estimate, model._open(_data(options), _keywords(options))
        if options.interval:
            estimate.check_intervals()
        batches = iter(estimate.rows(source, weighted=options.interval == "prediction"))
        covariances = list(estimate.errors.covariances)
    parts: list[Callable[[Batch], Floats]] = [fit.predict]
    if options.interval:
        parts.append(intervals(fit, options.level, options.interval, covariances))

    def predicted(batch: Batch) -> Floats:
        return np.dstack([part(batch) for part in parts])

    keep = list(dict.fromkeys(options.keep))
    if taken := set(keep) & set(header):
        raise ValueError(f"the output has a column {min(taken)!r} of its own; rename the data's")
    pieces = (batch.by_row(predicted, (len(header),)) for batch in batches)
    print_rows([*keep, *header], pieces, _kept_rows(source, keep) if keep else None, options)


def show(options: Namespace) -> None:
    """Print a saved model's table, or several models side by side."""
    models = [gramian.load(path) for path in options.models]
    chosen = options.keep is not None or options.digits is not None
    if options.json and chosen:
        raise ValueError("--json prints whole models, so it cannot take --keep or --digits")
    if options.json or (len(models) == 1 and not chosen):
        print_summaries(models, options)
        return
    named = {Path(path).stem: model for path, model in zip(options.models, models, strict=True)}
    digits = 3 if options.digits is None else options.digits
    columns = named if len(named) == len(models) else models
    print_table(gramian.compare(columns, keep=options.keep, digits=digits), options)


def merge(options: Namespace) -> None:
    """Combine saved models into the fit of all their rows."""
    check_replaceable(options.output)
    first, *others = options.models
    model = gramian.load(first)
    for count, path in enumerate(others, 1):
        other = gramian.load(path)
        try:
            model.merge(other, allow_repeats=options.allow_repeats)
        except (ValueError, TypeError) as error:
            reason = str(error).replace("allow_repeats=True", "--allow-repeats")
            earlier = first if count == 1 else f"the first {count} models"
            raise ValueError(f"{earlier} and {path}: {reason}") from error
    model.save(options.output)
    print_summaries([model], options)


def demo(options: Namespace) -> None:
    """Show worked examples and time a large fit."""
    from gramian.cli._demo import run_demo

    run_demo()
