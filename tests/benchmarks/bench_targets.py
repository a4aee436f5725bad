"""Many targets beside scikit-learn, and beside a loop over the targets."""

import warnings

import numpy as np
from sklearn import linear_model

import gramian
from harness import best_time, duration, table, times


def problem(rows, cols, targets, seed, signal=1.0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, cols))
    Y = signal * X @ rng.normal(size=(cols, targets)) + noise * rng.normal(size=(rows, targets))
    return X, Y


def compare(row, label, X, Y, ours, theirs, peer="scikit-learn"):
    mine, other = best_time(ours), best_time(theirs)
    shape = f"{len(X):,} × {X.shape[1]:,}, {Y.shape[1]:,} targets"
    row(label, shape, peer, duration(mine), duration(other), times(other / mine))


def ridge(row, label, X, Y, alpha=1.0):
    ours, theirs = gramian.Regressor(alpha=alpha), linear_model.Ridge(alpha)
    np.testing.assert_allclose(ours.fit(X, Y).coef_, theirs.fit(X, Y).coef_, rtol=0, atol=1e-8)
    compare(row, label, X, Y, lambda: ours.fit(X, Y), lambda: theirs.fit(X, Y))


def search(row, X, Y, cv):
    """scikit-learn chooses for each target only by leave-one-out."""
    alphas = np.geomspace(1e-2, 1e4, 10)
    ours = gramian.RegressorCV(alphas, cv=cv, alpha_per_target=True).fit(X, Y)
    expected = linear_model.Ridge(ours.alpha_[:20]).fit(X, Y[:, :20]).coef_
    np.testing.assert_allclose(ours.coef_[:20], expected, rtol=0, atol=1e-8)
    theirs = linear_model.RidgeCV(alphas, alpha_per_target=True)
    label = "10 penalties each, " + ("leave-one-out" if cv == "loo" else f"{cv} folds")
    compare(row, label, X, Y, lambda: ours.fit(X, Y), lambda: theirs.fit(X, Y), "`RidgeCV`")


def rolling(row, X, Y):
    together = gramian.fit_rolling(X, Y, 250).coef[:, -1]
    np.testing.assert_allclose(together, gramian.fit_rolling(X, Y[:, -1], 250).coef)
    calls = (
        lambda: gramian.fit_rolling(X, Y, 250),
        lambda: [gramian.fit_rolling(X, y, 250) for y in Y.T],
    )
    compare(row, "windows of 250", X, Y, *calls, "a loop over them")


def run(options):
    warnings.simplefilter("ignore", gramian.GridWarning)
    seed = options.seed
    row = table("Many targets", "work", "data", "peer", "gramian", "the peer", "speed-up")
    ridge(row, "ridge", *problem(3000, 200, 5000, seed))
    for cv in ("loo", 5):
        search(row, *problem(3000, 200, 2000, seed), cv)
    rolling(row, *problem(2500, 3, 1000, seed))
    if not options.quick:
        ridge(row, "ridge, no signal", *problem(3000, 200, 5000, seed, signal=0))
        ridge(row, "ridge, little noise", *problem(3000, 200, 5000, seed, noise=0.1))
        ridge(row, "ridge, no noise", *problem(3000, 200, 5000, seed, noise=0))
        each = np.geomspace(0.1, 100, 500)
        ridge(row, "ridge, all penalties differ", *problem(3000, 200, 500, seed), each)
        ridge(row, "ridge", *problem(200, 20, 100_000, seed))
        ridge(row, "ridge", *problem(100_000, 20, 100, seed))
