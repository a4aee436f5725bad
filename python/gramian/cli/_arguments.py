"""The command line's grammar and help."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from gramian import _core
from gramian._inference.choice import cov_named
from gramian._inference.factoring import checked_level
from gramian._text import printable
from gramian.cli import _commands

_FIT_EXAMPLES = """\
examples:
  gramian fit "price ~ size + district" houses.csv
  gramian fit "log(wage) ~ educ + I(exper**2)" "waves/*.parquet" --cluster person
  gramian fit "sales ~ . - id" january.csv --save january.gram
  gramian fit "sales ~ price" sales.csv --by store > stores.csv

In a formula, a:b is an interaction, a*b is a + b + a:b, C(x) makes numbers categories,
I(...) holds arithmetic, 0 removes the intercept, . is every other column, and `backticks`
quote a name with spaces (put single quotes around such a formula in the shell)."""

_OTHER_OPTIONS = {
    **dict.fromkeys(("--vcov", "--cov-type", "--vce", "--robust"), "--cov HC1, or --cluster firm"),
    **dict.fromkeys(("--subset", "--if"), '--where "year >= 2000"'),
    "--absorb": 'the effects as in "y ~ x | firm"',
}


class _CommandLine(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gramian: error: {message}; see {self.prog} --help\n")


def _output(text: str) -> Path:
    """Checked before the work, so that a long fit is not lost to a typing mistake."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        problem = "is a folder" if path.is_dir() else "is in a folder that does not exist"
        raise argparse.ArgumentTypeError(f"{text} {problem}")
    return path


def _level(text: str) -> float:
    try:
        return checked_level(float(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error).replace("level=", "--level ")) from None


def _cov(text: str) -> object:
    try:
        return cov_named(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _check_order(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    """The formula, or the model, comes before the data."""
    if "~" not in (first := getattr(options, "formula", "~")):
        command, found = "fit", [a for a in options.data if "~" in a and not Path(a).exists()]
    elif not (first := getattr(options, "model", ".gram")).endswith(".gram"):
        command, found = "predict", [a for a in options.data if a.endswith(".gram")]
    else:
        return
    if found:
        words = ["gramian", command, found[0], first, *(a for a in options.data if a != found[0])]
        parser.error(f"the data comes last: write {printable(shlex.join(words))}")


def _add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="*",
        metavar="FILE",
        help="data files, globs or folders; - or none is standard input",
    )
    add = parser.add_argument_group(
        "reading files", "An error says when one is needed."
    ).add_argument
    add(
        "--sep",
        type=lambda text: text.replace("\\t", "\t"),
        metavar="CHAR",
        help="the separator; \\t is a tab",
    )
    add("--decimal", choices=".,", metavar="MARK", help="the decimal mark: . or ,")
    add("--skip", type=int, metavar="N", help="the number of rows above the header")
    add("--nrows", type=int, metavar="N", help="read only the first N rows of each file")
    add("--sheet", metavar="NAME", help="of a workbook, or its position from 0 (default: first)")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--na", action="append", metavar="TEXT", help="what marks a missing value; may be repeated")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")


def _add_report(parser: argparse.ArgumentParser, tables: bool = True) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print JSON instead of a table")
    if tables:
        formats = ["text", "csv", "markdown", "latex"]
        add("--format", choices=formats, help="of the table; csv keeps every digit")
    parser.add_argument(
        "--level", type=_level, default=0.95, help="of the intervals (default: 0.95)"
    )


def _add_fit(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _FIT_EXAMPLES
    add = parser.add_argument
    add("formula", metavar="FORMULA", help='such as "y ~ x + group"')
    _add_data(parser)
    add("--where", metavar="CONDITION", help='fit only these rows, such as "year >= 2000"')
    add("--weights", metavar="COLUMN", help="weigh each row by this column, or expression")
    add(
        "--weight-kind",
        choices=["precision", "frequency"],
        default="precision",
        help="with frequency, a weight repeats its row (default: precision)",
    )
    add(
        "--cov",
        type=_cov,
        choices=["classical", "HC0", "HC1", "HC2", "HC3", "HAC", "DK"],
        default="classical",
        help="the kind of errors (default: classical); HAC is Newey-West, DK is Driscoll-Kraay",
    )
    add("--cluster", action="append", metavar="COLUMN", help="cluster the errors; once or twice")
    add("--time", metavar="COLUMN", help="each row's period or date, for HAC and DK")
    add("--unit", metavar="COLUMN", help="with HAC, errors are correlated within each value only")
    add("--lags", type=int, metavar="N", help="for HAC and DK (default: the periods' fourth root)")
    add(
        "--by",
        action="append",
        metavar="COLUMN",
        help="one fit for each value, printed as CSV; may be repeated",
    )
    add("--alpha", type=float, default=0.0, help="the ridge penalty")
    add("--l1", type=float, default=0.0, help="the lasso penalty")
    add("--positive", action="store_true", help="keep the coefficients from being negative")
    add(
        "--totals",
        choices=["drop", "keep"],
        help="what to do with a last row that looks like totals",
    )
    _add_report(parser)
    add("--plot", type=_output, metavar="FILE", help="draw the fit, as .png, .svg or .pdf")
    add("--save", type=_output, metavar="MODEL", help="save the model, for show, predict and merge")


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from fit --save or merge")
    _add_data(parser)
    parser.add_argument(
        "--interval",
        choices=["prediction", "confidence"],
        help="add the bounds for a new observation, or for the mean",
    )
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COLUMN",
        help="print this column before the prediction; may be repeated",
    )
    _add_report(parser, tables=False)


def _add_show(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help="files from fit --save or merge")
    add("--keep", action="append", metavar="NAME", help="a coefficient or term; may be repeated")
    add("--digits", type=int, metavar="N", help="the decimals, side by side (default: 3)")
    _add_report(parser)


def _add_merge(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-repeats", action="store_true", help="let a model's rows count more than once"
    )
    parser.add_argument("models", nargs="+", metavar="MODEL", help="saved fits of one formula")
    parser.add_argument(
        "-o",
        "--output",
        type=_output,
        required=True,
        metavar="MODEL",
        help="where to save the result; it may be one of the inputs",
    )
    _add_report(parser)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _CommandLine(prog="gramian", description="Linear regression on files of any size.")
    parser.add_argument("--version", action="version", version=f"gramian {_core.version}")
    parser.set_defaults(run=lambda _: parser.print_help())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(run: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        """Named and described by its function."""
        purpose = run.__doc__ or ""
        subparser = commands.add_parser(
            run.__name__,
            help=purpose[:1].lower() + purpose[1:-1],
            description=purpose,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        subparser.set_defaults(run=run)
        return subparser

    _add_fit(command(_commands.fit))
    _add_predict(command(_commands.predict))
    _add_show(command(_commands.show))
    _add_merge(command(_commands.merge))
    command(_commands.demo)

    # argparse takes a list of files only in one piece, but users put options among them.
    options, rest = parser.parse_known_args(arguments)
    files = getattr(options, "data", getattr(options, "models", None))
    for argument in rest:
        if files is None or (argument.startswith("-") and argument != "-"):
            cure = _OTHER_OPTIONS.get(argument.partition("=")[0])
            parser.error(f"unknown argument {argument}" + (f"; write {cure}" if cure else ""))
        files.append(argument)
    _check_order(parser, options)
    return options
