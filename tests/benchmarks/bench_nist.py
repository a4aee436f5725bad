"""Correct digits on NIST's regression sets and on a ladder of conditions, beside the peers."""

import sys
import warnings
from pathlib import Path

import numpy as np

from gramian import Regressor
from harness import table

sys.path.append(str(Path(__file__).parents[1] / "python"))
import designs
import exact
import strd


def estimator(make):
    def fit(X, y, intercept):
        model = make()(fit_intercept=intercept).fit(X, y)
        return np.append([model.intercept_] * intercept, model.coef_)

    return fit


def with_ones(solve):
    return lambda X, y, intercept: solve(np.column_stack([np.ones(len(y))] * intercept + [X]), y)


def scikit_learn():
    from sklearn.linear_model import LinearRegression

    return LinearRegression


def intelex():
    from sklearnex.linear_model import LinearRegression

    return LinearRegression


def householder(A, y):
    from scipy.linalg import solve_triangular

    Q, R = np.linalg.qr(A)
    return solve_triangular(R, Q.T @ y)


def statsmodels(A, y):
    from statsmodels.regression.linear_model import OLS

    return OLS(y, A).fit().params


def polars_ds(X, y, intercept):
    import polars as pl
    import polars_ds as pds

    frame = pl.from_numpy(X, orient="row")
    query = pds.lin_reg(*frame.columns, target="y", add_bias=intercept)
    return np.roll(frame.with_columns(y=y).select(query).item().to_numpy(), int(intercept))


CONTENDERS = {
    "gramian": estimator(lambda: Regressor),
    "QR": with_ones(householder),
    "`np.linalg.lstsq`": with_ones(lambda A, y: np.linalg.lstsq(A, y, rcond=None)[0]),
    "statsmodels": with_ones(statsmodels),
    "scikit-learn": estimator(scikit_learn),
    "intelex": estimator(intelex),
    "polars-ds": polars_ds,
}


def scores(X, y, intercept, digits):
    for fit in CONTENDERS.values():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield shown(digits(fit(X, y, intercept)))
        except ImportError:
            yield "not installed"
        except (TypeError, AttributeError):  # polars-ds answers null where it gives up.
            yield "no answer"


def shown(digits):
    return f"{max(0, np.floor(10 * digits) / 10):.1f}"


def nist():
    title = "Correct digits in the worst coefficient, against the exact solution of the stored data"
    row = table(title, "set", *CONTENDERS, "gramian, against NIST's values")
    for name in strd.NAMES:
        X, y, intercept, certified, *_ = strd.load(name)
        theta = exact.Fit(X, y, intercept=intercept).theta
        found = scores(X, y, intercept, lambda fitted, theta=theta: exact.digits(fitted, theta))
        row(name, *found, shown(exact.digits(CONTENDERS["gramian"](X, y, intercept), certified)))


def ladder(seed):
    row = table("Correct digits by condition, 100,000 × 8", "condition", *CONTENDERS)
    for exponent in [0, 1, 2, 4, 6, 8, 9, 10, 12]:
        X, y = designs.conditioned(np.random.default_rng(seed), 100_000, 8, 10.0**exponent)
        digits = exact.Fit(X, y).coef_digits
        row(f"1e{exponent}", *scores(X, y, True, lambda fitted, digits=digits: digits(fitted[1:])))


def run(options):
    if strd.FOLDER.is_dir():
        nist()
    else:
        print(f"\nNIST's .dat files are not in {strd.FOLDER}; GRAMIAN_NIST can name their folder.")
    ladder(options.seed)
