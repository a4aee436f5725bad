import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from statsmodels.stats.sandwich_covariance import cov_cluster_2groups

import exact
from econometrics import HARD, close, exact_rows, hard_design, peer, same_table, wages
from gramian import CollinearWarning, Regressor
from gramian._data.batches import Batch, Batches
from gramian._data.design import Design, Indicator
from gramian._engines.local import Local
from gramian._inference.choice import ErrorChoice
from gramian._inference.covariances import errors_of
from gramian._inference.summary import summarise

X, y, data = wages()
weights = (1.0 + data["numdep"]) / 3
first, second = data["exper"].to_numpy(), data["tenure"].to_numpy()
HC = ["HC0", "HC1", "HC2", "HC3"]
KINDS = [*HC, "one", "two"]


def asking(kind, a=first, b=second):
    return {"cov": kind} if kind in HC else {"cluster": a if kind == "one" else (a, b)}


def errors(kind, X, y, w=None, labels=(first, second), **settings):
    return Regressor(**settings).fit(X, y, w).summary(X, y, w, **asking(kind, *labels)).std_err


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("w", [None, weights])
@pytest.mark.parametrize("kind", KINDS)
def test_every_statistic_is_statsmodels(kind, w, intercept):
    summary = Regressor(fit_intercept=intercept).fit(X, y, w).summary(X, y, w, **asking(kind))
    groups = first if kind == "one" else np.column_stack([first, second])
    options = {} if kind in HC else {"cov_kwds": {"groups": groups}}
    theirs = peer(X, y, w, intercept, cov_type=kind if kind in HC else "cluster", **options)
    if np.linalg.eigvalsh(theirs.cov_params()[intercept:, intercept:]).min() > 0:
        same_table(summary, theirs)
    else:
        assert "No F: the robust covariance is singular or negative" in str(summary)
    close([summary.std_err, summary.p_value], [theirs.bse, theirs.pvalues])
    both = np.eye(6 + intercept)[[intercept, intercept + 5]]
    ours, theirs = summary.f_test("educ, female"), theirs.f_test(both)
    expected = [theirs.fvalue, theirs.pvalue] if theirs.fvalue > 0 else [np.nan] * 2
    close([ours.statistic, ours.p_value], expected)
    assert {"one": "clustered in 51 groups", "two": "51 and 34"}.get(kind, kind) in str(summary)


def test_the_published_errors():
    assert errors("HC1", X, y)[1] == pytest.approx(0.0074966632, abs=5e-11)
    assert errors("HC3", X, y)[1] == pytest.approx(0.0076434127, abs=5e-11)


def test_f_with_a_constant_among_the_columns():
    spanning = X.assign(male=1 - X["female"])
    summary = Regressor(fit_intercept=False).fit(spanning, y).summary(spanning, y, cov="HC1")
    close(summary.f_value, peer(X, y, cov_type="HC1").fvalue)


def exact_errors(kind, X, y, w, labels, intercept=True):
    pulls, residuals, w, reach = exact_rows(X, y, w, intercept)
    n, k = pulls.shape
    terms = pulls * (w * residuals)[:, None]
    if kind in HC:
        rest = (1 - w * reach)[:, None] ** {"HC2": 1, "HC3": 2}.get(kind, 0)
        variance = (terms**2 / rest).astype(float).sum(axis=0)
        return np.sqrt(variance * (n / (n - k) if kind == "HC1" else 1))

    def way(keys):
        sums = np.array([terms[keys == key].sum(axis=0) for key in set(keys)], float)
        return (sums**2).sum(axis=0) * len(sums) / (len(sums) - 1) * (n - 1) / (n - k)

    a, b = labels
    return np.sqrt(way(a) if kind == "one" else way(a) + way(b) - way(a * 1000 + b))


@pytest.mark.parametrize("kind", ["HC1", "HC3", "one", "two"])
@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("form", ["dense", "weighted", "sparse", "no intercept"])
def test_hard_designs_keep_their_digits(name, kind, form):
    design, target = hard_design(name, 60)
    labels = np.arange(60) // 3, np.arange(60) // 2 % 19
    w = 1 + labels[1] % 4 / 4 if form == "weighted" else None
    given = scipy.sparse.csr_array(design) if form == "sparse" else design
    intercept = form != "no intercept"
    ours = errors(kind, given, target, w, labels, fit_intercept=intercept)
    # Sparse columns are summed about zero, so an offset of 1e12 leaves their squares 8 digits.
    wanted = 6 if (name, form) == ("offsets", "sparse") else 11
    assert exact.digits(ours, exact_errors(kind, design, target, w, labels, intercept)) >= wanted


@pytest.mark.parametrize("kind", ["HC0", "one"])
@pytest.mark.parametrize("name", HARD)
def test_long_hard_designs_keep_their_digits(name, kind):
    """Copies of the rows take the plain kernels, and divide these errors by a known factor."""
    design, target = hard_design(name, 60)
    labels, copies = np.arange(60) // 3, 10_000
    long = np.tile(design, (copies, 1)), np.tile(target, copies)
    ours = errors(kind, *long, labels=[np.tile(labels, copies)])
    n, k = 60 * copies, len(ours)
    factor = 1 / copies if kind == "HC0" else (n - 1) / (n - k) * (60 - k) / 59
    truth = exact_errors(kind, design, target, None, (labels, labels)) * np.sqrt(factor)
    assert exact.digits(ours, truth) >= 10


@pytest.mark.parametrize("kind", KINDS)
def test_a_frequency_weight_repeats_its_row(kind):
    counts = data["numdep"].to_numpy()
    rows = np.repeat(np.arange(len(X)), counts)
    repeated = errors(kind, X.iloc[rows], y[rows], labels=(first[rows], second[rows]))
    close(errors(kind, X, y, counts, weight_kind="frequency"), repeated)


@pytest.mark.parametrize("kind", KINDS)
def test_dropped_and_absent_rows_take_their_labels_along(kind):
    holes, w, labels = X.astype(float), weights.copy(), first.astype(float)
    holes.iloc[:7, 1], w[5:20], labels[3:9] = np.nan, 0, np.nan
    holes.iloc[10, 2] = np.inf
    kept = errors(kind, X[20:], y[20:], w[20:], (first[20:], second[20:]))
    close(errors(kind, holes, y, w, (labels, second), missing="drop"), kept)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("collinear", ["drop", "min_norm"])
def test_aliased_columns(kind, collinear):
    with pytest.warns(CollinearWarning):
        ours = errors(kind, X.assign(male=1 - X["female"]), y, collinear=collinear)
    expected = np.append(errors(kind, X, y), np.nan)
    if collinear == "min_norm":
        expected[[0, 6]] = np.nan
    close(ours, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_each_target_has_its_errors(kind):
    both = np.column_stack([y, data["wage"]])
    summaries = Regressor().fit(X, both, weights).summary(X, both, weights, **asking(kind))
    close(summaries[1].std_err, errors(kind, X, data["wage"], weights))


@pytest.mark.parametrize("kind", KINDS)
def test_batches_of_codes_merge_to_the_dense_answer(kind):
    rng = np.random.default_rng(0)
    rows, levels = 3000, 30
    codes, dense = rng.integers(0, levels, rows), rng.standard_normal((rows, 2)) + 100
    slopes = Indicator(codes % 3, 2, np.array([-1, 0, 1]), dense[:, 0])
    x = Design([dense[:, 0], Indicator(codes, levels - 1, np.arange(-1, levels - 1)), slopes])
    target, w = Design([dense[:, 1] + codes / 9]), Design([rng.uniform(1, 2, rows)])
    labels = rng.integers(0, [[200], [90]], (2, rows))
    fit = Regressor().fit(x, target, w)._fitted()
    ways = {"one": 1, "two": 2}.get(kind, 0)

    whole = Batch(x, target, w, fit.schema, tuple(labels[:ways]))
    cov = "cluster" if ways else kind

    def covariances(*partitions):
        rows = Batches(Local(lambda: partitions), lambda slices: map(whole.take, slices))
        return errors_of(fit, rows, ErrorChoice(cov))

    cut = [], [slice(900, 3000)], [], [slice(0, 0), slice(0, 1), slice(1, 900)]
    summary = summarise(fit, 0.95, covariances(*cut))
    expanded = x.to_numpy(), target.to_numpy()[:, 0], w.to_numpy()[:, 0]
    close(summary.std_err, errors(kind, *expanded, labels))
    with pytest.raises(ValueError, match="there are 6000 of them"):
        covariances(*cut, *cut)


@pytest.mark.parametrize("kind", ["HC3", "two"])
def test_threads_change_no_bit_over_many_rows(kind):
    rng = np.random.default_rng(1)
    design, labels = rng.standard_normal((600_000, 2)), rng.integers(0, 700, (2, 600_000))
    target = design[:, 0] * rng.standard_normal(len(design))
    ours = [errors(kind, design, target, None, labels, n_jobs=jobs) for jobs in (1, 3)]
    close(*ours, 0)
    theirs = peer(design, target)
    if kind == "two":
        cells = labels[0] * 700 + labels[1]
        ways = [
            theirs.get_robustcov_results("cluster", groups=g).bse ** 2 for g in (*labels, cells)
        ]
        close(ours[0] ** 2, ways[0] + ways[1] - ways[2])
    else:
        close(ours[0], theirs.HC3_se)


@pytest.mark.parametrize("kind", ["HC0", "HC3"])
def test_long_weighted_rows_with_gaps(kind):
    rng = np.random.default_rng(2)
    design, w = rng.standard_normal((40_001, 3)), rng.integers(0, 4, 40_001)
    target = design[:, 0] * rng.standard_normal(len(design))
    design[::7, 1] = np.nan
    kept = (w > 0) & ~np.isnan(design[:, 1])
    theirs = peer(design[kept], target[kept], w[kept], cov_type=kind)
    close(errors(kind, design, target, w, missing="drop"), theirs.bse)


def test_residuals_can_make_a_strong_design_weak():
    """Two groups, one a million times noisier: the intercept's error is the quiet group's own."""
    group = np.arange(40_000) % 2
    target = np.random.default_rng(2).standard_normal(len(group)) * 1e6**group
    quiet = target[group == 0]
    close(errors("HC0", group[:, None], target)[0], quiet.std() / np.sqrt(len(quiet)))


@pytest.mark.parametrize(
    "spell",
    [
        lambda g: [f"firm {i}" for i in g],
        lambda g: g.astype(str),
        lambda g: g / 8,
        lambda g: g + 2**62,
        lambda g: g.astype("M8[D]"),
        lambda g: g[:, None],
        lambda g: [i if i % 2 else str(i + 1) for i in g.tolist()],
        lambda g: pd.Series([(i, "x") for i in g]),
        lambda g: pd.Series(g.astype(str), dtype="category"),
        lambda g: pd.Categorical(g),
        lambda g: pd.Series(g, dtype="Int64"),
        lambda g: pl.Series(g.astype(str)),
        lambda g: pl.DataFrame({"g": g}),
        lambda g: pa.array(g.astype(str)),
        lambda g: pa.chunked_array([g[:9], g[9:]]),
    ],
)
def test_labels_of_any_type(spell):
    close(errors("one", X, y, labels=[spell(first)]), errors("one", X, y))


@pytest.mark.parametrize("clusters", [900, 200_000])
@pytest.mark.parametrize("order", [np.asarray, np.sort])
@pytest.mark.parametrize(("step", "start"), [(1, 0), (1, -500), (10**9, 7), (-1, 2**63 - 1)])
def test_integer_clusters_close_together_or_far_apart(rng, clusters, order, step, start):
    codes = order(rng.integers(0, clusters, 70_000))
    x, y = rng.normal(size=(2, len(codes)))
    X = x[:, None]
    model = Regressor(fit_intercept=False).fit(X, y)
    scores, count = np.bincount(codes, x * (y - x * model.coef_)), len(np.unique(codes))
    expected = np.sqrt(scores @ scores * count / (count - 1)) / (x @ x)
    close(model.summary(X, y, cluster=start + step * codes).std_err, [expected])


def test_two_ways_as_a_frame_or_a_matrix():
    expected = np.diag(cov_cluster_2groups(peer(X, y), first, second)[0])
    model = Regressor().fit(X, y)
    for labels in data[["exper", "tenure"]], np.column_stack([first, second]).astype(str):
        summary = model.summary(X, y, cluster=labels)
        close(summary.std_err**2, expected)
        assert (summary.df, summary.df_resid) == (33, 519)


def test_too_few_clusters_give_no_false_answer():
    model = Regressor().fit(X, y)
    few = model.summary(X, y, cluster=first % 4)
    assert np.isnan([few.f_value, few.f_test("educ, exper, tenure, female").statistic]).all()
    assert few.f_test("educ, exper, tenure").statistic > 0
    assert np.isnan(model.summary(X, y, cluster=first * 0).std_err).all()
    means = Regressor().fit(X[["female"]], y).summary(X[["female"]], y, cluster=X["female"])
    assert np.isnan(means.std_err).all()


def test_a_row_of_leverage_one_costs_only_its_own_coefficient():
    marked = X.assign(one=np.arange(len(X)) == 0)
    summary = Regressor().fit(marked, y).summary(marked, y, cov="HC3")
    close(summary.std_err, [*peer(X[1:], y[1:]).HC3_se, np.nan])
    assert 'No error for "one": a row of leverage 1' in str(summary)


@pytest.mark.parametrize("kind", KINDS)
def test_an_exact_fit_has_errors_of_zero(kind):
    assert not errors(kind, X, 3 * X["educ"] + 7).any()
    assert not errors(kind, X, 0 * y).any()
    assert errors(kind, X, X["educ"] / 7 + X["exper"] / 3).max() < 1e-14


def changed(values, by=1.0):
    values = values.astype(float)
    values.iloc[17] += by
    return values


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ((X[1:], y[1:], weights[1:]), "there are 525 of them"),
        ((X, y), "their weights differ"),
        ((X.assign(educ=changed(X["educ"])), y, weights), "X or the weights differ"),
        ((X, changed(y, 1e-3), weights), "y differs"),
        ((X, y.to_numpy()[::-1], weights), "another order"),
        ((X, changed(y, np.nan), weights), r"y\[17\] is NaN"),
    ],
)
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_other_rows_are_refused(rows, message, cov):
    with pytest.raises(ValueError, match=message):
        Regressor().fit(X, y, weights).summary(*rows, cov=cov)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC4"}, "cov must be one of"),
        ({"cov": "HC3", "cluster": first}, "leave out"),
        ({"cov": "cluster"}, "needs the labels"),
        ({"cluster": "exper"}, "one label for each row"),
        ({"cluster": first[1:]}, "cluster has 525"),
        ({"cluster": (first, first, first)}, "one or two columns"),
        ({"cluster": data["exper"][::-1]}, "different pandas indexes"),
        ({"cluster": changed(data["exper"], np.nan)}, r"cluster\[17\] is missing"),
        ({"cluster": [None, *first[1:]]}, r"cluster\[0\] is missing"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        Regressor().fit(X, y).summary(X, y, **options)


def test_robust_errors_need_the_rows_and_least_squares():
    with pytest.raises(ValueError, match=r"summary\(X, y"):
        Regressor().fit(X, y).summary(cov="HC1")
    with pytest.raises(ValueError, match="least squares only"):
        errors("HC1", X, y, alpha=1)
