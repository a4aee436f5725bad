"""Two-stage least squares from a pandas frame, beside fereg; and serial errors, beside HC1."""

from functools import partial

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

import gramian
from harness import best_time, duration, table, times
from peers import problem

timed = partial(best_time, runs=3, seconds=0.5, pause=0.02)


def panel(rng, rows, regressors):
    columns = {f"x{j}": rng.normal(size=rows) for j in range(regressors)}
    z1, z2, shock, noise = rng.normal(size=(4, rows))
    unit, year = np.divmod(np.arange(rows), 10)
    d = z1 + z2 + columns["x0"] + shock + np.sin(unit)
    y = d + columns["x0"] + shock + noise
    return pd.DataFrame(columns).assign(z1=z1, z2=z2, d=d, y=y, unit=unit, year=year)


def instruments(sizes, rng):
    import fereg

    row = table(
        "One instrumented column and two instruments: gramian's time, and its speed-up over fereg",
        *("rows × regressors", "effects", "classical", "HC1", "clustered"),
    )
    for rows, regressors in sizes:
        frame = panel(rng, rows, regressors)
        for effects in ("", "| unit + year"):
            formula = f"y ~ {' + '.join(frame.columns[:regressors])} {effects} | d ~ z1 + z2"
            cells = []
            for own, vcov in [
                ({}, "iid"),
                ({"cov": "HC1"}, "HC1"),
                ({"cluster": "unit"}, {"CRV1": "unit"}),
            ]:
                fit = partial(gramian.ols, formula, frame, progress=False, **own)
                peer = partial(fereg.feols, formula, frame, vcov=vcov)
                np.testing.assert_allclose(fit().summary().std_err[-1], peer().se()["d"], 1e-7)
                ours = timed(lambda fit=fit: fit().summary())
                cells.append(f"{duration(ours)}, {times(timed(peer) / ours)}")
            row(f"{rows:,} × {regressors}", effects[2:] or "none", *cells)


def series(shapes, seed):
    row = table(
        "Newey–West errors of a series, over the time of HC1",
        *("rows × columns", "input", "HC1", "4 lags", "1,000 lags", "half the rows"),
    )
    for rows, cols in shapes:
        X, y = problem(rows, cols, seed)
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y, t=np.arange(rows))
        fit = partial(gramian.ols, f"y ~ {' + '.join(frame.columns[:cols])}", progress=False)
        shuffled = frame.sample(frac=1, random_state=seed)
        of_arrays = partial(gramian.Regressor().fit(X, y).summary, X, y)
        keywords = {"maxlags": 1, "use_correction": True}
        theirs = OLS(y[:5000], np.c_[np.ones(rows), X][:5000]).fit(
            cov_type="HAC", cov_kwds=keywords
        )
        found = fit(frame[:5000], cov="HAC", time="t", lags=1).summary()
        np.testing.assert_allclose(found.std_err, theirs.bse, 1e-9)
        for name, call, time in [
            ("`summary(X, y)`", of_arrays, {}),
            ("`ols`, in order", partial(fit, frame), {"time": "t"}),
            ("`ols`, shuffled", partial(fit, shuffled), {"time": "t"}),
        ]:
            plain = timed(partial(call, cov="HC1"))
            serial = (timed(partial(call, cov="HAC", lags=n, **time)) for n in (4, 1000, rows // 2))
            row(f"{rows:,} × {cols}", name, duration(plain), *(times(t / plain) for t in serial))


def run(options):
    sizes = [(1000, 1), (10**6, 1), (10**6, 10)] + [(5 * 10**6, 10)] * (not options.quick)
    instruments(sizes, np.random.default_rng(options.seed))
    series([(10**6, 2), (10**6, 10), (10**5, 100)], options.seed)
