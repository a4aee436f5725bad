"""Absorbed effects against the regression on their dummies, in exact arithmetic."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse.linalg

import exact
import gramian
from gramian._readers import records
from gramian.cli import main

TWO = "y ~ x + z | worker + firm"


def panel(seed=0, workers=24, years=5, firms=8, islands=1):
    """Workers move among the firms of their own island."""
    rng = np.random.default_rng(seed)
    worker, year = np.divmod(np.arange(workers * years), years)
    firm = rng.integers(0, firms // islands, len(worker)) * islands + worker % islands
    frame = pd.DataFrame({"worker": worker, "firm": firm, "year": year + 2000})
    x, z, noise = rng.normal(size=(3, len(frame)))
    frame["x"], frame["z"] = x + firm / 4, z + worker / 9
    frame["y"] = frame.x - 2 * frame.z + np.sin(worker) + np.cos(firm) + noise * (1 + abs(x))
    frame["w"], frame["state"] = rng.integers(1, 5, len(frame)).astype(float), worker // 4
    return frame


class Dummies:
    """The exact fit of y on x, z and the dummies."""

    def __init__(self, frame, effects, weights=None):
        D = np.hstack([pd.get_dummies(frame[name]).to_numpy(float) for name in effects])
        D = D[:, scipy.linalg.qr(D, pivoting=True)[2][: np.linalg.matrix_rank(D)]]
        X = np.column_stack([frame.x, frame.z, D])
        self.frame, self.w = frame, np.ones(len(X)) if weights is None else frame[weights].values
        self.fit = exact.Fit(X, frame.y, self.w, intercept=False)
        rows = scipy.sparse.csr_array(X)
        X, y, inverse = exact.fractions(X), exact.fractions(frame.y.values), self.fit.inverse
        held = np.split(rows.indices, rows.indptr[1:-1])
        pairs = [(own, row[own]) for own, row in zip(held, X, strict=True)]
        self.residuals = (y - [v @ self.fit.rational[j] for j, v in pairs]).astype(float)
        self.influence = np.array([v @ inverse[j, :2] for j, v in pairs], float)
        self.leverage = self.w * np.array([v @ inverse[np.ix_(j, j)] @ v for j, v in pairs], float)

    def std_err(self, cov="classical", cluster=None, parameters=None):
        if cov == "classical" and not cluster:
            return self.fit.std_err[:2]
        n, scores = len(self.w), self.influence * (self.w * self.residuals)[:, None]
        if cluster:
            scores = pd.DataFrame(scores).groupby(self.frame[cluster].values).sum().values
            factor = len(scores) / (len(scores) - 1) * (n - 1) / (n - parameters)
        else:
            rest = 1 - self.leverage[:, None]
            factor = {"HC0": 1, "HC1": n / self.fit.df_resid, "HC2": 1 / rest, "HC3": rest**-2}[cov]
        return np.sqrt((factor * scores**2).sum(axis=0))


def offset(frame):
    big = 1e9 * np.cos(frame.firm) + 1e8 * np.sin(frame.worker)
    return frame.assign(x=frame.x + big, y=frame.y + 1e10, z=frame.z + 1e7)


def weakly_linked():
    frame = panel(3, islands=2)
    frame.loc[0, ["firm", "w"]] = 1, 1e-9
    return frame


CASES = {
    "one effect": (panel(), ["firm"], None),
    "two": (panel(1), ["firm", "worker"], None),
    "three, weighted": (panel(2), ["worker", "firm", "year"], "w"),
    "components": (panel(3, islands=2), ["worker", "firm"], None),
    "a weak link": (weakly_linked(), ["worker", "firm"], "w"),
    "offsets": (offset(panel(4)), ["worker", "firm", "year"], None),
    "nested": (panel(5), ["state", "year", "worker"], None),
    "age, year and cohort": (
        panel(6).eval("age = year - worker % 3"),
        ["worker", "year", "age"],
        "w",
    ),
    "nearly collinear": (panel(7).eval("z = x + z / 1000 + firm"), ["worker", "firm"], None),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_the_dummy_regression(case):
    frame, effects, weights = CASES[case]
    expected = Dummies(frame, effects, weights)
    for cov in ("classical", "HC0", "HC1", "HC2", "HC3"):
        if case == "a weak link" and cov in ("HC2", "HC3"):
            with pytest.raises(ValueError, match="too weakly linked"):
                gramian.ols(TWO, frame, weights, cov)
            continue
        model = gramian.ols(f"y ~ x + z | {' + '.join(effects)}", frame, weights, cov)
        found = model.summary()
        assert found.df_resid == expected.fit.df_resid
        assert exact.digits(found.coef, expected.fit.coef[:2]) > 11
        assert exact.digits(found.std_err, expected.std_err(cov)) > 11
    error = (frame.y - model.predict(frame) - expected.residuals) * np.sqrt(expected.w)
    assert abs(error).max() < 1e-9 + 1e-15 * abs(frame.y).max()
    if case != "a weak link":
        np.testing.assert_allclose(model.diagnostics().leverage, expected.leverage, 1e-6)
    tss = expected.w @ (frame.y - np.average(frame.y, weights=expected.w)) ** 2
    assert found.r2 == pytest.approx(1 - expected.fit.rss / tss, 1e-9)
    assert model.score() == pytest.approx(found.r2, 1e-5)


@pytest.mark.parametrize(
    ("cluster", "parameters"), [("worker", 2 + 8), ("state", 2 + 8), ("firm", 2 + 24), ("year", 33)]
)
def test_clusters_do_not_count_effects_nested_in_them(cluster, parameters):
    frame = panel()
    expected = Dummies(frame, ["worker", "firm"]).std_err("", cluster, parameters)
    assert exact.digits(gramian.ols(TWO, frame, cluster=cluster).summary().std_err, expected) > 11


def test_singletons_are_dropped_repeatedly_and_counted():
    frame = panel()
    chain = frame[:4].assign(worker=[90, 90, 91, 91], firm=[0, 50, 50, 51], state=77)
    gap = frame[:1].assign(x=np.nan)
    both = pd.concat([chain, gap, frame], ignore_index=True)
    model, expected = (gramian.ols(TWO, data, cluster="state") for data in (both, frame))
    found = model.summary()
    assert (found.n, found.n_singletons, found.n_dropped, found.clusters) == (120, 4, 1, (6,))
    assert found.absorbed == {"worker": 24, "firm": 8}
    for name in ("coef", "std_err", "r2", "within_r2"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected.summary(), name), 1e-12)
    assert np.isnan(model.predict(both)).tolist() == [True] * 5 + [False] * 120
    assert "4 singletons" in repr(found)
    assert "worker (24 levels)" in repr(found)


def test_frequency_weights_repeat_rows():
    frame = pd.concat([panel(), panel()[:2].assign(worker=[70, 71], w=[3.0, 1.0])])
    repeated = frame.iloc[np.repeat(np.arange(len(frame)), frame.w.astype(int))]
    found = gramian.ols(TWO, frame, "w", "HC2", weight_kind="frequency").summary()
    expected = gramian.ols(TWO, repeated, cov="HC2").summary()
    assert (found.n, found.df_resid, found.n_singletons) == (expected.n, expected.df_resid, 1)
    np.testing.assert_allclose(found.std_err, expected.std_err, 1e-11)


@pytest.mark.parametrize("rows_a_worker", [2, 6])
def test_a_chain_of_firms_explains_a_regressor(rows_a_worker):
    rng = np.random.default_rng(0)
    worker, spell = np.divmod(np.arange(6000 * rows_a_worker), rows_a_worker)
    firm = worker // 2 + spell
    x, y = rng.normal(size=(2, len(firm)))
    frame = pd.DataFrame({"worker": worker, "firm": firm, "x": x, "y": y + x})
    frame["sum"] = rng.normal(size=6000)[worker] + np.sqrt(firm)
    frame["mixed"] = frame["sum"] + 3 * x
    with pytest.warns(gramian.CollinearWarning, match="absorbed effects"):
        found = gramian.ols("y ~ sum + x + mixed | worker + firm", frame).summary()
    assert found.aliased == ["sum", "mixed"]
    D = scipy.sparse.hstack(
        [scipy.sparse.eye_array(c.max() + 1).tocsr()[c] for c in (worker, firm)]
    ).tocsc()[:, 1:]
    Z = frame[["x", "y"]].values
    x, y = (Z - D @ scipy.sparse.linalg.spsolve(D.T @ D, D.T @ Z)).T
    assert exact.digits(found.coef[1], x @ y / (x @ x)) > 11


def test_categories_and_combined_effects():
    frame = panel(workers=60).assign(kind=lambda f: np.array(["a", "b", "c"])[f.w.astype(int) % 3])
    found = gramian.ols("y ~ x * kind | firm + state^year", frame).params
    cells = frame.assign(cell=frame.state * 9999 + frame.year)
    expected = gramian.ols("y ~ x * kind + C(firm) + C(cell)", cells).params
    assert found == pytest.approx({name: expected[name] for name in found}, 1e-11)
    assert list(found) == ["x", "kind[T.b]", "kind[T.c]", "x:kind[T.b]", "x:kind[T.c]"]


def test_effects_are_the_dummies_coefficients():
    frame = panel().sample(frac=1, random_state=0)
    frame["firm"] = frame.firm.map("f{}".format)
    effects = gramian.ols("y ~ x | firm + worker", frame).effects()
    expected = gramian.ols("y ~ 0 + firm + C(worker) + x", frame).params
    assert effects["firm"].level.tolist() == [f"f{k}" for k in range(8)]
    assert effects["worker"].level.tolist() == list(range(24))
    values = [*effects["firm"].value, *effects["worker"].value[1:]]
    np.testing.assert_allclose(values, [v for k, v in expected.items() if k != "x"], 1e-10)
    assert effects["worker"].value[0] == 0


def test_predict_refuses_what_the_fit_cannot_know():
    frame = panel(islands=2)
    model = gramian.ols(TWO, frame)
    with pytest.raises(ValueError, match="row 1 has firm = '99', which the fit never saw"):
        model.predict(frame[:2].assign(firm=[0, 99]))
    with pytest.raises(ValueError, match="no chain of fitted rows links them"):
        model.predict(frame[:1].assign(firm=1))
    assert np.isnan(model.predict(frame[:2].assign(firm=[0, None]))).tolist() == [False, True]


@pytest.mark.parametrize("kind", ["csv", "parquet", "dask"])
@pytest.mark.parametrize("effects", ["state:year", "worker + firm + state:year"])
def test_batches_give_the_same_fit(kind, effects, tmp_path, monkeypatch):
    frame = offset(panel(workers=1200, firms=40).sample(frac=0.8, random_state=1))
    frame = frame.assign(firm=frame.firm.map("f{}".format), state=frame.worker % 7)
    frame.iloc[::50, 3] = np.nan
    monkeypatch.setattr(records, "_CELLS_PER_BATCH", 0)
    monkeypatch.setattr(records, "_MIN_BATCH_ROWS", 500)
    monkeypatch.setattr("gramian._formula.effect_levels._MIN_MERGED_ROWS", 0)
    data = tmp_path / f"rows.{kind}"
    if kind == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3, sort=False)
    else:
        getattr(frame, f"to_{kind}")(data, index=False)
    for errors in ({"cluster": "state"}, {"cov": "HC3"}):
        found, expected = (
            gramian.ols(f"y ~ x + z | {effects}", rows, "w", **errors) for rows in (data, frame)
        )
        for name in ("n", "df_resid", "n_singletons", "n_dropped", "coef", "std_err", "r2"):
            pair = getattr(found.summary(), name), getattr(expected.summary(), name)
            np.testing.assert_allclose(*pair, 1e-10)
    known = frame.dropna()
    np.testing.assert_allclose(found.predict(known), expected.predict(known), 1e-13)


def test_a_subset_of_a_file_that_holds_no_row_is_named(tmp_path):
    panel().to_csv(tmp_path / "rows.csv")
    with pytest.raises(ValueError, match="year > 3000 holds in none"):
        gramian.ols(TWO, tmp_path / "rows.csv", where="year > 3000")


def test_saved_models_and_the_command_line(tmp_path, capsys):
    frame = offset(panel(islands=2)).assign(day=lambda f: pd.to_datetime(f.year, unit="D"))
    model = gramian.ols("y ~ x + z | worker + firm + state:day", frame, cluster="worker")
    model.save(tmp_path / "model")
    for copy in (gramian.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert repr(copy.summary()) == repr(model.summary())
        np.testing.assert_array_equal(copy.predict(frame), model.predict(frame))
        pd.testing.assert_frame_equal(copy.effects()["state:day"], model.effects()["state:day"])
    assert repr(pickle.loads(pickle.dumps(model.summary()))) == repr(model.summary())

    rows, saved = str(tmp_path / "rows.csv"), str(tmp_path / "other")
    panel().to_csv(rows, index=False)
    main(["fit", TWO, rows, "--save", saved])
    assert "within R²" in capsys.readouterr().out
    main(["predict", saved, rows])
    printed = np.array(capsys.readouterr().out.split()[1:], float)
    np.testing.assert_allclose(printed, gramian.ols(TWO, panel()).predict(panel()), 1e-9)


def test_what_cannot_be_done_is_refused():
    frame = panel()
    model = gramian.ols(TWO, frame)
    many = panel(workers=4200, firms=2100)
    for message, call in {
        "cannot take more rows": lambda: model.merge(gramian.ols(TWO, panel(1))),
        "fit all the rows at once": lambda: model.partial_fit(frame),
        "no intervals": lambda: model.predict_interval(frame),
        "cannot take by": lambda: gramian.ols(TWO, frame, by="year"),
        "cannot take alpha": lambda: gramian.ols(TWO, frame, alpha=1),
        "all 120 are singletons": lambda: gramian.ols("y ~ x | worker:year", frame),
        "'x' is missing in 120": lambda: gramian.ols(TWO, frame.assign(x=np.nan)),
        "cannot be absorbed": lambda: gramian.ols("y ~ x | firm * year", frame),
        r"y ~ x \| id": lambda: gramian.ols(
            "y ~ id", many.assign(id=many.worker.map("w{}".format))
        ),
        "has no absorbed effects": lambda: gramian.ols("y ~ x", frame).effects(),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
