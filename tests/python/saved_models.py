"""Files and pickles of a release, and the results that it gave for them.

With a release installed, `python saved_models.py` writes them to saved/VERSION.zip. An archive is
never written again: it stands for what users have stored.
"""

import io
import json
import pickle
import warnings
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gramian
from gramian import Regressor, RegressorCV, ols

FOLDER = Path(__file__).parent / "saved"


def _rows():
    """Made by integer arithmetic, so that they are the same with every NumPy."""
    k = np.arange(90)
    a, b, noise = ((k * k * m + 7 * k) % 101 / 16 - 3 for m in (3, 11, 29))
    rows = pd.DataFrame({"a": a, "b": b, "w": 1.0 + k % 4, "firm": k % 7, "year": k % 5})
    rows["y"], rows["z"] = 20 + 2 * a - b + k % 3 + noise, b - noise
    rows["total"], rows["gaps"] = a + b, np.where(k % 10 == 3, np.nan, b)
    rows["region"] = np.array(["south", "west", "north"])[k % 3]
    rows["grade"] = pd.Categorical.from_codes(k // 2 % 3, ["low", "mid", "high"], ordered=True)
    rows["half"], rows["flag"], rows["floor area"] = k % 4 / 2, k % 11 < 5, a * b
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(k * 37 % 90 * 5, "h")
    rows["zoned"] = rows.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    return rows


ROWS, LATER = _rows()[:60], _rows()[60:]


def _ab(rows):
    return rows[["a", "b"]], rows.y


def _plain(rows):
    return rows[["a", "b"]].to_numpy(), rows.y.to_numpy()


def _weighted(rows):
    return *_ab(rows), rows.w


def _collinear(rows):
    return rows[["a", "b", "total"]], rows.y


# The parameters of a Regressor, and the arguments of its `fit`.
REGRESSORS = {
    "plain": ({}, _plain),
    "named": ({"n_jobs": 1}, _ab),
    "numbered": ({"fit_intercept": False}, lambda r: (pd.DataFrame(_plain(r)[0]), _plain(r)[1])),
    "weights": ({}, _weighted),
    "frequency": ({"weight_kind": "frequency"}, _weighted),
    "targets": ({}, lambda r: (r[["a", "b"]], r[["y", "z"]])),
    "float32": ({}, lambda r: (r[["a", "b"]].astype("float32") / 3, r.y.astype("float32"))),
    "missing": ({"missing": "drop"}, lambda r: (r[["a", "gaps"]], r.y)),
    "collinear-min-norm": ({}, _collinear),
    "collinear-drop": ({"collinear": "drop"}, _collinear),
    "ridge": ({"alpha": 3.0}, _ab),
    "lasso": ({"l1": 0.2, "positive": True}, _ab),
    "streaming": ({}, _ab),
}
FORMULAS = {
    "levels": ("y ~ a * region + grade + flag + C(half)", {}),
    "base": ("y ~ C(region, Treatment('west')) + C(year) + `floor area`", {}),
    "no-intercept": ("y ~ 0 + region + region:a", {"weights": "w"}),
    "transforms": ("log(y) ~ center(a) + poly(b, 2) + scale(z) + bs(`floor area`, df=4)", {}),
    "dates": ("y ~ a + day + I(day >= '2024-01-09')", {}),
    "hc3": ("y ~ a + gaps + region", {"cov": "HC3", "weights": "w"}),
    "clustered": ("y ~ a + region", {"cluster": "firm"}),
    "two-way": ("y ~ a + b", {"cluster": ["firm", "year"]}),
    "frequency-formula": ("y ~ a", {"weights": "w", "weight_kind": "frequency", "cov": "HC1"}),
    "penalised": ("y ~ a + region", {"alpha": 2.0, "l1": 0.01}),
    "collinear-formula": ("y ~ a + b + total", {}),
    # These mean something else in R. A stored model keeps the meaning that it was fitted with.
    "logic": ("y ~ b + I((a > 0) & flag) + I(~flag | (b > 1)) + I(~year > half)", {}),
    "scale-ddof": ("y ~ scale(a, 0) + scale(b, ddof=2)", {}),
    "brackets": ("y ~ b + (a - 1)", {}),
    "absent-term": ("y ~ a - b", {}),
    "zone": ("y ~ a + I(zoned >= '2024-01-09')", {}),
}


def _models():
    for name, (parameters, arguments) in REGRESSORS.items():
        method = Regressor.partial_fit if name == "streaming" else Regressor.fit
        yield name, method(Regressor(**parameters), *arguments(ROWS))
    for name, (formula, options) in FORMULAS.items():
        yield name, ols(formula, ROWS, **options)
    yield "dot", ols("y ~ . - b", ROWS[["y", "a", "b", "region"]])
    yield "search", RegressorCV([0, 1, 30], [0, 0.1], KFold(3)).fit(*_ab(ROWS))


def _others():
    """What can be pickled, but not saved."""
    X, y = _ab(ROWS)
    model = Regressor().fit(X, y)
    yield "unfitted", Regressor(alpha=2.0, missing="drop")
    yield "unfitted-search", RegressorCV(l1s=4, cv=3)
    yield "pipeline", make_pipeline(StandardScaler(), RegressorCV(l1s=4, cv=3)).fit(X, y)
    yield "summary", model.summary(X, y, cluster=ROWS.firm, level=0.9)
    yield "summaries", Regressor().fit(X, ROWS[["y", "z"]]).summary()
    formula = "y ~ scale(a) + poly(b, 2) + center(z):flag + bs(firm, df=4) + day + C(w > 0)"
    yield "formula-summary", ols(formula, ROWS, cov="HC1").summary()
    yield "f-test", model.summary().f_test("a = 2")
    yield "diagnostics", model.diagnostics(X, y)
    yield "explanation", model.explain()
    yield "groups", gramian.fit_groups(X, ROWS[["y", "z"]], ROWS[["region", "flag"]])
    yield "by", ols("y ~ a", ROWS, by="region")
    yield "rolling", gramian.fit_rolling(X, y, 55)


def _read(thing, names):
    return {name: getattr(thing, name) for name in names.split()}


def _of_summary(summary):
    if isinstance(summary, list):
        return {
            f"{k} {name}": v for k, s in enumerate(summary) for name, v in _of_summary(s).items()
        }
    names = "names target coef std_err p_value cov cov_type clusters level n n_dropped df sigma r2"
    return _read(summary, names + " f_value aic") | {"conf_int": summary.conf_int()}


def _of_model(name, model):
    """Its results now, and after more rows. Errors beside collinear columns are left out."""
    if name in REGRESSORS or name == "search":
        arguments = REGRESSORS.get(name, ({}, _ab))[1]
        X, later = arguments(ROWS)[0], arguments(LATER)
        found = _read(model, "coef_ intercept_ rank_ aliased_ n_samples_seen_ n_samples_dropped_")
    else:
        X, later = ROWS, [ROWS[7:40]]
        found = {f"levels {k}": levels for k, levels in enumerate(model.levels.values())}
    found["predictions"] = model.predict(X)
    if not name.startswith("collinear"):
        found |= _of_summary(model.summary())
    if hasattr(model, "partial_fit"):
        found["later predictions"] = model.partial_fit(*later).predict(X)
    return found


def results(name, thing):
    """What users can read of a stored thing, by name. It adds rows to a model."""
    kind = type(thing).__name__
    if name.startswith("unfitted"):
        return _read(thing.fit(*_ab(ROWS)), "coef_ missing") | {"repr": repr(thing)}
    if kind == "Pipeline":
        return _read(thing[-1], "l1_ mse_path_") | {"predictions": thing.predict(_ab(LATER)[0])}
    if kind == "RegressorCV":
        search = _read(thing, "alpha_ l1_ alphas_ l1s_ mse_path_ coef_path_")
        return search | _of_model(name, thing) | {"repr": repr(thing)}
    if kind in ("Regressor", "FormulaModel"):
        return _of_model(name, thing)
    if kind in ("GroupFits", "RollingFits"):
        frame = thing.to_frame()
        own = "key_names" if kind == "GroupFits" else "prediction"
        columns = {f"frame {column}": frame[column].tolist() for column in frame}
        return _read(thing, f"names coef std_err intercept r2 n rank status {own}") | columns
    if kind == "Explanation":
        return _read(thing, "xtx xty xtx_inv theta equation")
    if isinstance(thing, tuple):
        return {field: getattr(thing, field) for field in thing._fields}
    return _of_summary(thing) | ({} if name == "summaries" else {"notes": thing.notes})


def _write(archive, scratch):
    expected = {}
    for name, thing in [*_models(), *_others()]:
        # pybind11's objects, which a summary holds, need protocol 2.
        every = name in ("unfitted", "named", "streaming", "search", "clustered", "groups")
        for protocol in range(6) if every else [4]:
            archive.writestr(f"{name}.{protocol}.pickle", pickle.dumps(thing, protocol))
        if name in ("pipeline", "targets", "two-way"):
            joblib.dump(thing, dumped := io.BytesIO())
            archive.writestr(f"{name}.joblib", dumped.getvalue())
        if hasattr(thing, "save") and not name.startswith("unfitted"):
            thing.save(scratch / name)
            archive.writestr(f"{name}.gram", (scratch / name).read_bytes())
            expected[f"{name}.gram"] = results(name, gramian.load(scratch / name))
        expected[name] = results(name, thing)
    archive.writestr("results.json", json.dumps(expected, default=lambda array: array.tolist()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", gramian.GramianWarning)
    path = FOLDER / f"{gramian.__version__}.zip"
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as file, TemporaryDirectory() as scratch:
        _write(file, Path(scratch))
