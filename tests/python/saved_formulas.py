"""Formulas whose meaning has changed since 0.1.0. Run with that release, this writes their models
and what they predict to tests/python/saved/formulas-0.1.0.zip."""

import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import gramian

ARCHIVE = Path(__file__).parent / "saved" / "formulas-0.1.0.zip"
DOSES = ["low", "medium", "high"]
FORMULAS = [
    "y ~ x-z",
    "y ~ x + z + -z",
    "y ~ -x*z + a + [b + z]:g",
    "y ~ z + (0 + x)",
    "y ~ (g + x - 1)^2",
    "y ~ I(a & b > 0)",
    "y ~ I(~x > 0)",
    "y ~ I((x > 0) | (z > 0))",
    "y ~ I(log(x) > 0)",
    "y ~ scale(x, 0) + center(z)",
    "y ~ {x * 1e3} + I(TRUE ** -1)",
    "y ~ Intercept",
    "y ~ a + C(g, Treatment('q')):a + C(g, Treatment('q')):b",
    "y ~ C(a) + C(g, Treatment('q')):a",
    "y ~ I(day >= '2024-01-21')",
    "y ~ I(dose >= 'medium')",
    "y ~ bs(x, df=6)",
    "y ~ bs(x, knots=[0.5, -0.5], degree=2)",
    "y ~ bs(x, 5, lower_bound=-0.5, upper_bound=0.5, extrapolation='extend')",
    "y ~ bs(x, 5, lower_bound=-0.5, upper_bound=0.5, extrapolation='zero')",
    "y ~ bs(x, 5, lower_bound=-0.5, upper_bound=0.5, extrapolation='clip')",
]


def rows():
    k = np.arange(42)
    return pd.DataFrame(
        {
            "y": k * 29 % 17 / 4,
            "x": (k * 11 % 23 - 11) / 8,
            "z": np.where(k % 7, k * 5 % 13 - 6, np.nan),
            "a": k % 2,
            "b": k % 5 - 2,
            "g": list("pqr" * 14),
            "dose": pd.Categorical(DOSES * 14, DOSES, ordered=True),
            "day": pd.date_range("2024-01-01", periods=42, tz="Europe/Berlin"),
            "TRUE": k + 1,
            "Intercept": k % 4,
        }
    )


if __name__ == "__main__":
    assert gramian.__version__ == "0.1.0"
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        results = {}
        for number, formula in enumerate(FORMULAS):
            model = gramian.ols(formula, rows())
            model.save(path := Path(folder) / f"{number}.gram")
            archive.write(path, path.name)
            results[formula] = {
                "params": model.params,
                "predictions": model.predict(rows()).tolist(),
                "extended": model.partial_fit(rows()[:15]).predict(rows()).tolist(),
            }
        archive.writestr("results.json", json.dumps(results))
