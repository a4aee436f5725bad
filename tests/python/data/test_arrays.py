"""Every dtype and memory layout of an array, masks, sparse matrices and designs in parts."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import designs
import exact
from gramian import Regressor
from gramian._data.design import Chunked, Design, Indicator, Nullable, Sparse


def unaligned(X):
    moved = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[...] = X
    return moved


def in_records(X):
    records = np.zeros(X.shape, [("flag", "u1"), ("value", X.dtype)])
    records["value"] = X
    return records["value"]


LAYOUTS = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=-1)[::2, ::3],
    "reversed": lambda X: np.flip(np.flip(X).copy()),
    "unaligned": unaligned,
    "in records": in_records,
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
}


def assert_fits(X, dense, y):
    model = Regressor().fit(X, y)
    reference = exact.Fit(dense, y)
    assert reference.coef_digits(model.coef_) >= 12
    first = float(exact.fractions(np.append(1.0, dense[0])) @ reference.rational)
    assert_allclose(
        model.predict(X), (dense.astype(float) - dense[0]) @ reference.coef + first, 0, 1e-10
    )


@pytest.mark.parametrize(
    "dtype", ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?", "g"]
)
@pytest.mark.parametrize(("rows", "cols"), [(301, 3), (2501, 17)])
def test_every_dtype_in_every_layout(kernel, rng, dtype, rows, cols):
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        X = rng.integers(limits.min, limits.max, (rows, cols), dtype, endpoint=True)
    else:
        X = rng.normal(size=(rows, cols)).clip(0).astype(dtype)
    dense = X.astype(float)
    y = designs.response(rng, dense)
    reference = exact.Fit(dense, y)
    for name, arrange in LAYOUTS.items():
        given, target = arrange(X), arrange(y[:, None])[:, 0]
        given.flags.writeable = target.flags.writeable = False
        model = Regressor().fit(given, target)
        assert reference.coef_digits(model.coef_) >= 12, name
        expected = dense @ reference.coef + reference.intercept
        assert_allclose(model.predict(given), expected, rtol=0, atol=1e-10, err_msg=name)
        assert_array_equal(given, X)


def test_ragged_sizes(kernel, rng):
    for cols in [*range(1, 36), 47, 48, 49, 63, 65, 100, 129, 257]:
        X, y = designs.ordinary(rng, 2**20 // (cols + 2) ** 2 + 3 * cols + 1, cols)
        ones = np.column_stack([X, np.ones(len(X))])
        expected = np.linalg.solve(ones.T @ ones, ones.T @ y)
        for given in [X, np.asfortranarray(X)]:
            model = Regressor().fit(given, y)
            assert_allclose([*model.coef_, model.intercept_], expected, rtol=0, atol=1e-11)
            assert_allclose(model.predict(given), ones @ expected, rtol=0, atol=1e-10)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_lists_objects_subclasses_and_a_file(rng, tmp_path):
    X, y = designs.ordinary(rng, 30, 2)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for given in [X.tolist(), X.astype(object), np.matrix(X), np.ma.array(X), mapped]:
        assert_fits(given, X, y.tolist())


def test_broadcast_columns_and_weights(rng):
    X, y = designs.ordinary(rng, 30, 2)
    model = Regressor(fit_intercept=False).fit(np.broadcast_to(2.0, (30, 1)), y)
    assert model.coef_ == pytest.approx([y.mean() / 2], rel=1e-15)
    assert_allclose(Regressor(alpha=6).fit(X, y, 3).coef_, exact.Fit(X, y, alpha=2).coef, 1e-15)


def test_more_than_two_billion_elements(rng):
    """Overlapping rows make a matrix of over 2³¹ cells out of a short, periodic array."""
    period, cols = 1021, 8
    rows = period * (2**31 // cols // period + 1)
    cycle, targets = rng.integers(0, 256, (2, period), np.uint8)
    X = np.lib.stride_tricks.sliding_window_view(np.resize(cycle, rows + cols - 1), cols)
    model = Regressor().fit(X, np.resize(targets, rows))
    assert X.size > 2**31
    assert exact.Fit(X[:period], targets).coef_digits(model.coef_) >= 11


@pytest.mark.parametrize("rows", [40, 70_000])
@pytest.mark.parametrize("role", ["X", "y", "sample_weight"])
@pytest.mark.parametrize("masked", [False, True])
def test_missing_values_are_named_or_dropped(rng, rows, role, masked):
    X, y = designs.offset(rng, rows, 3)
    clean = {"X": X, "y": y, "sample_weight": rng.integers(1, 4, rows) * 1.0}
    gaps = [rows // 2, rows - 1]
    values = np.ma.array(clean[role], copy=True) if masked else clean[role].copy()
    values[(gaps, 2) if role == "X" else gaps] = np.ma.masked if masked else np.nan
    given = clean | {role: values}
    cell = f"{gaps[0]}, 2" if role == "X" else gaps[0]
    with pytest.raises(ValueError, match=rf'^{role}\[{cell}\] is NaN.*missing="drop"'):
        Regressor().fit(**given)
    model = Regressor(missing="drop").fit(**given)
    reference = exact.Fit(*(np.delete(column, gaps, axis=0) for column in clean.values()))
    assert reference.coef_digits(model.coef_) >= 12
    assert (model.n_samples_seen_, model.n_samples_dropped_) == (rows - 2, 2)
    assert model.score(**given) == pytest.approx(1 - reference.rss / reference.tss, rel=1e-12)


def test_predicting_rows_with_missing_values(rng):
    X, y = designs.ordinary(rng, 5000, 3)
    strict, lenient = Regressor().fit(X, y), Regressor(missing="drop").fit(X, y)
    X[4321, 1] = np.nan
    with pytest.raises(ValueError, match=r"X\[4321, 1\] is NaN"):
        strict.predict(X)
    assert np.flatnonzero(np.isnan(lenient.predict(X))).tolist() == [4321]
    X[4321, 1] = -np.inf
    for call in [lenient.predict, lambda X: lenient.fit(X, y), lambda X: lenient.score(X, y)]:
        with pytest.raises(ValueError, match=r"X\[4321, 1\] is infinite"):
            call(X)


@pytest.mark.parametrize("form", ["csr_array", "csc_matrix", "coo_array", "lil_matrix"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
def test_sparse_matrices_give_the_dense_answer(kernel, rng, form, dtype):
    dense = (rng.lognormal(5, 2, (3000, 12)) * (rng.uniform(size=(3000, 12)) < 0.1)).astype(dtype)
    dense[:, 0] = 1e6 + rng.integers(0, 99, 3000)
    assert_fits(getattr(scipy.sparse, form)(dense), dense, designs.response(rng, dense * 1.0))


@pytest.mark.parametrize("offset", [2000, 1e9, 1e12])
@pytest.mark.parametrize(("rows", "step"), [(300, 1), (30_000, 30_000), (30_000, 7000)])
def test_a_sparse_matrix_may_hold_a_column_far_from_zero(rng, offset, rows, step):
    dense = rng.normal(size=(rows, 5)) * (rng.uniform(size=(rows, 5)) < 0.2)
    dense[:, 2] = offset + rng.normal(size=rows)
    y = designs.response(rng, dense, 1e-8)
    reference = exact.Fit(dense[:-1], y[:-1])
    dense[-1, 2] = np.nan
    X, model = scipy.sparse.csr_array(dense), Regressor(missing="drop")
    for start in range(0, rows, step):
        model.partial_fit(X[start : start + step], y[start : start + step])
    assert reference.coef_digits(model.coef_) >= 11
    assert exact.digits(model.summary().sigma, reference.sigma) >= 11
    assert model.n_samples_dropped_ == 1


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "float32", "float64"])
def test_repeated_sparse_entries_add_up_in_their_own_type(rng, form, dtype):
    values = rng.uniform(1, 127, 400).astype(dtype)
    X = scipy.sparse.csr_array((values, rng.integers(0, 4, 400), np.arange(0, 401, 8)), (50, 4))
    X = X.asformat(form)
    assert_fits(X, X.toarray().astype(float), rng.normal(size=50))
    assert len(X.data) == 400


@pytest.mark.parametrize("cols", [2, 3, 4, 300])
@pytest.mark.parametrize("targets", [(), (2,), (27,)])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_predictions_of_short_rows_and_many_targets(kernel, rng, cols, targets, dtype):
    X = (5 + rng.normal(size=(531, cols))).astype(dtype)
    model = Regressor(alpha=1).fit(X[:20], rng.normal(size=(20, *targets)))
    np.testing.assert_allclose(model.predict(X), X @ model.coef_.T + model.intercept_, atol=1e-12)


@pytest.mark.parametrize("targets", [(), (2,)])
def test_very_wide_rows_may_be_incomplete(rng, targets):
    X, y = rng.normal(size=(5, 9000)), rng.normal(size=(5, *targets))
    strict, lenient = (Regressor(alpha=1, missing=rule).fit(X, y) for rule in ("raise", "drop"))
    expected = lenient.predict(X)
    X[3, 1] = X[2, 8999] = X[2, 700] = expected[2:4] = np.nan
    np.testing.assert_array_equal(lenient.predict(X), expected)
    X[4, 300] = np.inf
    for model, message in ((strict, r"X\[2, 700\] is NaN"), (lenient, r"X\[4, 300\] is infinite")):
        with pytest.raises(ValueError, match=message):
            model.predict(X)


def compressed_columns(rng, rows, cols, entries, index=np.int32, dtype="f8", order=np.sort):
    """Some indices repeat, and the entries of each column crowd towards the last rows."""
    offsets = np.r_[0, np.sort(rng.integers(0, entries, cols - 1)), entries]
    indices = (rows * rng.uniform(size=entries) ** 0.5).astype(int)
    indices = np.concatenate([order(each) for each in np.split(indices, offsets[1:-1])])
    values = rng.integers(1, 9, entries).astype(dtype)
    X = scipy.sparse.csc_array((values, indices, offsets), (rows, cols))
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    return X


@pytest.mark.parametrize(
    ("index", "dtype"), [("i4", "f8"), ("i8", "f8"), ("i4", "f4"), ("i4", "i2"), ("i8", "u1")]
)
@pytest.mark.parametrize("order", [np.sort, np.array])
def test_compressed_columns_give_the_fit_of_their_rows(rng, index, dtype, order):
    X = compressed_columns(rng, 70_011, 30, 200_000, index, dtype, order)
    y = rng.normal(size=70_011)
    ours, theirs = Regressor().fit(X, y), Regressor().fit(X.tocsr(), y)
    np.testing.assert_array_equal(ours.coef_, theirs.coef_)
    errors = ours.summary(X, y, cov="HC1"), theirs.summary(X.tocsr(), y, cov="HC1")
    assert str(errors[0]) == str(errors[1])


@pytest.mark.parametrize("shape", [(150_000, 30, 200_000), (50, 4000, 140_000), (9, 5, 20)])
@pytest.mark.parametrize("order", [np.sort, np.array])
@pytest.mark.parametrize("targets", [(), (3,)])
def test_sparse_predictions_are_the_product_on_any_threads(rng, shape, order, targets):
    X = compressed_columns(rng, *shape, order=order)
    model = Regressor(alpha=1).fit(rng.normal(size=(9, shape[1])), rng.normal(size=(9, *targets)))
    for matrix in (X, X.tocsr(), X.astype("f4"), X.astype("i8"), X.astype("i2")):
        one, *more = (model.set_params(n_jobs=jobs).predict(matrix) for jobs in (1, 2, 5))
        np.testing.assert_allclose(one, X @ model.coef_.T + model.intercept_, atol=1e-11)
        assert all((one == other).all() for other in more)


@pytest.mark.parametrize("form", ["csc", "csr"])
@pytest.mark.parametrize("rows", [50, 70_000])
def test_a_damaged_sparse_matrix_is_refused(rng, form, rows):
    good, y = compressed_columns(rng, rows, 20, 3 * rows).asformat(form), rng.normal(size=rows)
    model = Regressor(alpha=1).fit(good, y)
    damages = [("indices", 0, -1), ("indices", -1, rows), ("indices", rows, 2 * rows)]
    for name, at, value in [*damages, ("indptr", 9, -1), ("indptr", -1, 4 * rows)]:
        X = good.copy()
        getattr(X, name)[at] = value
        for call in (model.predict, lambda X: Regressor().fit(X, y)):
            with pytest.raises(ValueError, match=r"out of (order or )?range"):
                call(X)
    good.data[rows] = np.nan
    row, column = (each[rows] for each in good.tocoo().coords)
    with pytest.raises(ValueError, match=rf"X\[{row}, {column}\] is NaN"):
        model.predict(good)
    lenient = Regressor(alpha=1, missing="drop").fit(good, y)
    assert np.flatnonzero(np.isnan(lenient.predict(good))).tolist() == [row]


def test_sparse_entries_may_be_unsorted_repeated_or_missing(rng):
    indices, values = rng.integers(0, 4, 150), rng.normal(size=150)
    X = scipy.sparse.csr_array((values, indices, np.arange(0, 151, 3)), (50, 4))
    y = rng.normal(size=50)
    assert_fits(X, X.toarray(), y)
    X.data[31] = np.nan
    with pytest.raises(ValueError, match=rf"X\[10, {X.indices[31]}\] is NaN"):
        Regressor().fit(X, y)
    expected = exact.Fit(np.delete(X.toarray(), 10, axis=0), np.delete(y, 10))
    assert expected.coef_digits(Regressor(missing="drop").fit(X, y).coef_) >= 12


def test_a_design_in_parts_equals_its_expansion(rng):
    X, y = designs.offset(rng, 500, 4)
    codes = rng.integers(0, 3, 500).astype(np.int8)
    sparse = scipy.sparse.csr_array(rng.normal(size=(500, 2)).clip(0))
    parts = [
        X[:, :2],
        Indicator(codes, 2, np.array([1, -1, 0])),
        Chunked([X[:99, 2], Nullable(X[99:, 2], np.zeros(401, bool))]),
        Indicator(codes, 3, values=X[:, 3]),
        Sparse(sparse.indptr, sparse.indices, sparse.data, 2),
    ]
    dummies = np.eye(3)[codes]
    dense = np.column_stack(
        [X[:, :2], dummies[:, [2, 0]], X[:, 2], dummies * X[:, 3:], sparse.toarray()]
    )
    design = Design(parts)
    assert_fits(design, dense, y)
    for rows in [slice(None), slice(50, 120), slice(0), rng.permutation(500)[:70]]:
        assert_array_equal(design[rows].to_numpy(), dense[rows])
