"""Seeded regression problems that are hard in different ways. Each returns X and y."""

import numpy as np


def response(rng, X, noise=1.0):
    """A y to which every column adds about as much, plus `noise` times that spread."""
    signal = (X - X.mean(axis=0)) @ (rng.uniform(0.5, 2, X.shape[1]) / X.std(axis=0))
    return 3 + signal + noise * signal.std() * rng.normal(size=len(X))


def ordinary(rng, rows, cols, noise=1.0):
    X = rng.normal(size=(rows, cols))
    return X, response(rng, X, noise)


def conditioned(rng, rows, cols, condition, weak=None, noise=1e-3):
    """Singular values that fall evenly to 1 / condition, or `weak` of them that lie there."""
    values = np.geomspace(1, 1 / condition, cols)
    if weak is not None:
        values = np.where(np.arange(cols) < cols - weak, 1, 1 / condition)
    rotation = np.linalg.qr(rng.normal(size=(cols, cols)))[0]
    X = (rng.normal(size=(rows, cols)) * values) @ rotation
    return X, response(rng, X, noise)


def offset(rng, rows, cols, mean=10, spread=2):
    X = rng.normal(mean, spread, (rows, cols))
    return X, response(rng, X, 0.1) + 50 * mean


def twins(rng, rows, cols, gap=1e-7):
    X = rng.normal(10, 2, (rows, cols))
    X[:, cols // 2] = X[:, 0] + gap * rng.normal(size=rows)
    return X, response(rng, X, 0.1)


def orthogonal_residual(rng, rows, cols, condition=30, size=1e6):
    """The residual dwarfs the signal, yet has no part along any column."""
    X, y = conditioned(rng, rows, cols, condition)
    basis = np.linalg.qr(np.column_stack([np.ones(rows), X]))[0]
    noise = rng.normal(size=rows)
    return X, y + size * (noise - basis @ (basis.T @ noise))


def cancelling(rng, rows, cols):
    """The halves have opposite slopes, so the whole has only a trace of either."""
    X, y = ordinary(rng, rows // 2, cols, 0.5)
    return np.vstack([X, X]), np.concatenate([y, -y * (1 - 1e-4)])


def sorted_rows(rng, rows, cols):
    X, y = conditioned(rng, rows, cols, 1e3)
    order = np.argsort(X[:, 0])
    return X[order] + 100, y[order]


def drifting(rng, rows, cols):
    X = rng.normal(size=(rows, cols)) + np.linspace(0, 1e6, rows)[:, None] * rng.normal(size=cols)
    return X, response(rng, X, 1e-6)


def first_row_outlier(rng, rows, cols):
    X, y = ordinary(rng, rows, cols, 0.1)
    X[0], y[0] = 1e8 * rng.uniform(1, 2, cols), 1e8
    return X, y


def heavy_tails(rng, rows, cols):
    X = rng.lognormal(0, 3, (rows, cols))
    return X, response(rng, X, 1e-4)


def late_outliers(rng, rows, cols, gap=2e-3, size=1e4):
    """A sample of the rows sees a mildly weak column. With the last rows it is far weaker."""
    X = rng.normal(size=(rows, cols))
    X[-cols:] *= size
    X[:, -1] = X[:, 0] + X[:, 1] + gap * rng.normal(size=rows)
    signal = X @ rng.normal(size=cols)
    return X, signal + 0.02 * np.maximum(abs(signal), 1) * rng.normal(size=rows)


def late_exact_outliers(rng, rows, cols):
    """Likewise for y: the last rows make its residual a far smaller part of it."""
    X = rng.normal(size=(rows, cols))
    X[-cols:] *= 1e7
    return X, X @ rng.normal(size=cols) + 3e-3 * rng.normal(size=rows)


def heavy_rows(rng, rows, cols):
    X = rng.normal(size=(rows, cols)) * (1 + rng.pareto(0.7, (rows, 1)))
    X[:, -1] = X[:, 0] - X[:, 1] + 1e-2 * rng.normal(size=rows)
    return X, (X @ rng.normal(size=cols)) * rng.normal(1, 0.05, rows)


def coarse(dtype, design, *shape):
    return tuple(values.astype(dtype) for values in design(*shape))


def few_values(rng, rows, cols):
    """Products repeat, so their roundings add up where they would otherwise cancel."""
    X = rng.choice([0.1, 0.7, 1.3], (rows, cols))
    X[:, 1:] = np.where(
        rng.uniform(size=(rows, cols - 1)) < min(0.97, 1 - 12 / rows), X[:, :1], X[:, 1:]
    )
    return X, X @ np.full(cols, 0.3) + rng.choice([0.1, 0.2], rows)


HARD = {
    "ordinary": ordinary,
    "no signal": lambda *shape: ordinary(*shape, noise=1e9),
    "noise 1e-2": lambda *shape: ordinary(*shape, noise=1e-2),
    "noise 1e-5": lambda *shape: ordinary(*shape, noise=1e-5),
    "noise 1e-9": lambda *shape: ordinary(*shape, noise=1e-9),
    "noiseless": lambda *shape: ordinary(*shape, noise=0),
    "condition 40": lambda *shape: conditioned(*shape, 40, noise=1),
    "condition 300": lambda *shape: conditioned(*shape, 300, noise=1),
    "condition 1e5": lambda *shape: conditioned(*shape, 1e5),
    "condition 1e9": lambda *shape: conditioned(*shape, 1e9),
    "condition 1e9, noise 1e-9": lambda *shape: conditioned(*shape, 1e9, noise=1e-9),
    "one weak at 1e3": lambda *shape: conditioned(*shape, 1e3, weak=1),
    "one weak at 1e9": lambda *shape: conditioned(*shape, 1e9, weak=1),
    "three weak at 1e6": lambda *shape: conditioned(*shape, 1e6, weak=3, noise=1e-8),
    "offset 10": offset,
    "offset 1e9": lambda *shape: offset(*shape, 1e9, 1),
    "twins": twins,
    "orthogonal residual": orthogonal_residual,
    "orthogonal residual 1e2": lambda *shape: orthogonal_residual(*shape, size=1e2),
    "cancelling": cancelling,
    "sorted": sorted_rows,
    "drifting": drifting,
    "first row outlier": first_row_outlier,
    "heavy tails": heavy_tails,
    "few values": few_values,
    "late outliers": late_outliers,
    "late outliers, wider gap": lambda *shape: late_outliers(*shape, gap=3e-2, size=1e6),
    "late exact outliers": late_exact_outliers,
    "heavy rows": heavy_rows,
    "float32": lambda *shape: coarse("f4", conditioned, *shape, 1e3),
    "float16": lambda *shape: coarse("f2", ordinary, *shape, 0.1),
}


def periods(rng, rows, cols):
    """The last three columns are dummies for all but the first quarter of the rows."""
    X, y = ordinary(rng, rows, cols - 3)
    period = np.arange(rows) * 4 // rows
    return np.column_stack([X, np.eye(4)[period][:, 1:]]), y + period


WEIGHTS = {
    "rising": lambda rng, rows: np.geomspace(1e-32, 1, rows),
    "falling": lambda rng, rows: np.geomspace(1, 1e-32, rows),
    "scattered": lambda rng, rows: 10 ** rng.uniform(-15, 15, rows),
    "lognormal": lambda rng, rows: rng.lognormal(0, 8, rows),
    "heavy last row": lambda rng, rows: np.append(np.ones(rows - 1), 1e22),
    "three heavy rows": lambda rng, rows: np.where(rng.permutation(rows) < 3, 1e16, 1),
}
