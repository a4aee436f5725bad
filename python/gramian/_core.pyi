"""The C++ core. Its mathematics and contracts are stated in cpp/include/gramian."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from gramian._data.design import Dense, Design
from gramian._fitting.settings import Settings

_Codes: TypeAlias = NDArray[np.signedinteger]
_Floats: TypeAlias = NDArray[np.float64]
_Columns: TypeAlias = Design | NDArray[Any]
_View: TypeAlias = Design | Dense

version: str
max_features: int
least_digits: float

class BadValue(ValueError):
    fault: Literal["missing", "infinite", "negative", "too_large", "too_small"]
    operand: Literal["X", "y", "sample_weight", "cluster"]
    row: int
    column: int

def default_threads() -> int: ...
def available_kernels() -> list[str]: ...
def kernel() -> str: ...
def use_kernel(name: str) -> None: ...

class Accumulator:
    """Immutable."""

    def __init__(self, features: int, targets: int = 1) -> None: ...
    @staticmethod
    def from_state(state: Mapping[str, Any]) -> Accumulator: ...
    def state(self) -> dict[str, Any]: ...
    def merged(self, other: Accumulator) -> Accumulator: ...
    def decayed(self, factor: float) -> Accumulator: ...
    def select(self, features: Sequence[int] | NDArray[Any]) -> Accumulator: ...
    @property
    def features(self) -> int: ...
    @property
    def targets(self) -> int: ...
    @property
    def rows(self) -> int: ...
    @property
    def dropped(self) -> int: ...
    @property
    def weight(self) -> float: ...

def accumulate(
    x: _Columns,
    y: _Columns,
    weights: _View | None = None,
    drop: bool = False,
    threads: int = 0,
    whole: bool = False,
) -> Accumulator: ...
def accumulate_plain(
    x: object, y: object, weights: object, drop: bool, threads: int, whole: bool, /
) -> Accumulator | None:
    """None, unless all are plain ndarrays whose shapes agree and whose values are good."""

def accumulate_groups(
    x: _Columns,
    y: _Columns,
    labels: _View,
    groups: int,
    weights: _View | None = None,
    drop: bool = False,
    threads: int = 0,
) -> list[Accumulator]:
    """The sums of each label below `groups`. A row with a negative label is left out."""

def compressed_rows(design: object, dtype: np.dtype[Any]) -> tuple[NDArray[Any], ...]:
    """The offsets, indices and values by rows of a design that is one `SparseColumns`."""

def label_keys(
    data: NDArray[Any], offsets: NDArray[np.int64] | None = None
) -> tuple[_Codes, _Codes]:
    """A label for each key, equal where their bytes are, and each label's first row. The keys are
    the items of `data`, or its bytes between each two `offsets`."""

class KeyTable:
    def __init__(self, data: NDArray[Any], offsets: NDArray[np.int64] | None = None) -> None: ...
    def find(self, data: NDArray[Any], offsets: NDArray[np.int64] | None = None) -> _Codes: ...

class GroupSums:
    """`add` and `merge` change it, so it belongs to one thread until it is complete."""

    def __init__(self, groups: int, features: int, targets: int, /) -> None: ...
    def add(
        self,
        x: _Columns,
        y: _Columns,
        labels: _View,
        weights: _View | None,
        drop: bool,
        threads: int,
        /,
    ) -> None: ...
    def merge(
        self, other: GroupSums, labels: _Codes, features: list[int], threads: int, /
    ) -> None: ...
    def fit(self, options: FitOptions, threads: int, /) -> dict[str, NDArray[Any]]: ...

class FitOptions:
    def __init__(
        self, fit_intercept: bool, min_norm: bool, frequency_weights: bool, identified_only: bool, /
    ) -> None: ...

class Series:
    def __init__(self, labels: _View | None, count: int, /) -> None: ...

class Windows:
    min_rows: int | None
    @staticmethod
    def of_rows(length: int, series: Series, /) -> Windows: ...
    @staticmethod
    def expanding(series: Series, /) -> Windows: ...
    @staticmethod
    def of_ticks(times: NDArray[np.int64], span: int, series: Series, /) -> Windows: ...
    @staticmethod
    def of_time(times: _Floats, span: float, series: Series, /) -> Windows: ...
    def set_halflife(self, halflife: float, times: NDArray[Any] = ..., /) -> None: ...

def fit_subsets(
    sums: Accumulator, most: int, options: FitOptions, threads: int, /
) -> dict[str, NDArray[Any]]: ...
def feature_moments(sums: Accumulator, frequency: bool, /) -> tuple[_Floats, _Floats, _Floats]: ...
def fit_groups(
    x: _Columns,
    y: _Columns,
    labels: _View,
    groups: int,
    weights: _View | None,
    drop: bool,
    options: FitOptions,
    threads: int,
    /,
) -> dict[str, NDArray[Any]]: ...
def fit_rolling(
    x: _Columns,
    y: _Columns,
    windows: Windows,
    weights: _View | None,
    drop: bool,
    options: FitOptions,
    threads: int,
    /,
) -> dict[str, NDArray[Any]]: ...

class Solution:
    """Immutable. `coef` is targets × features."""

    features: int
    targets: int
    coef: _Floats
    intercept: _Floats
    rss: _Floats
    tss: _Floats
    center: _Floats
    level: _Floats
    aliased: NDArray[np.intp]
    rank: int
    condition: float
    digits: float
    @staticmethod
    def from_state(state: Mapping[str, Any]) -> Solution: ...
    def state(self) -> dict[str, Any]: ...

def goodness(
    sums: Accumulator, solution: Solution, fit_intercept: bool, threads: int = 0
) -> tuple[bool, _Floats]:
    """Whether R² is centred, and its value for each target."""

def r_squared(rss: float, tss: float) -> float: ...

class Absorbed:
    """Immutable. Its state has `parameters`, `nested`, `lengths`, `errors` and `tss`."""

    @staticmethod
    def from_state(state: dict[str, Any]) -> Absorbed: ...
    def state(self) -> dict[str, Any]: ...

def solve(
    sums: Accumulator,
    fit_intercept: bool = True,
    alpha: float | Sequence[float] = 0.0,
    min_norm: bool = True,
    threads: int = 0,
    l1: float = 0.0,
    positive: bool = False,
    absorbed: Absorbed | None = None,
) -> Solution: ...

class Wide:
    """XX', for more columns than rows. It reads x again to solve, so x must not change."""

    def __init__(
        self, x: Design, y: Design, weights: Design | None, settings: Settings, /
    ) -> None: ...
    @property
    def rows(self) -> int: ...
    @property
    def dropped(self) -> int: ...
    def solve(self, settings: Settings, /) -> Solution: ...
    def default_alphas(self, count: int, /) -> _Floats: ...
    def coefficient_path(self, alphas: _Floats, settings: Settings, /) -> _Floats: ...
    def fold_errors(
        self,
        train: NDArray[np.intp],
        test: NDArray[np.intp],
        alphas: _Floats,
        settings: Settings,
        /,
    ) -> _Floats:
        """Alphas × targets."""

    def leave_one_out(
        self, alphas: _Floats, settings: Settings, per_target: bool, /
    ) -> tuple[_Floats, _Floats]: ...

def leave_one_out(
    sums: Accumulator,
    x: Design,
    y: Design,
    weights: Design | None,
    alphas: _Floats,
    settings: Settings,
    per_target: bool,
    /,
) -> tuple[_Floats, _Floats]:
    """The errors by row and by target, as in leave_one_out.hpp, flattened."""

def default_alphas(sums: Accumulator, count: int, settings: Settings) -> _Floats: ...
def default_l1s(sums: Accumulator, count: int, settings: Settings) -> _Floats: ...
def coefficient_path(
    sums: Accumulator, alphas: _Floats, l1s: _Floats, settings: Settings
) -> _Floats:
    """Alphas × l1s × targets × features."""

def cross_validate(
    blocks: Sequence[Accumulator],
    folds: Sequence[tuple[Sequence[int], Sequence[int]]],
    alphas: _Floats,
    l1s: _Floats,
    settings: Settings,
    per_target: bool = False,
) -> _Floats:
    """Alphas × l1s × folds, or alphas × l1s × targets × folds."""

def predict(solution: Solution, x: _Columns, drop: bool = False, threads: int = 0) -> _Floats:
    """Rows × targets."""

def predict_plain(
    solution: Solution, x: object, flat: bool, drop: bool, threads: int, /
) -> _Floats | None:
    """None, unless x is a plain ndarray of the right width whose values are good."""

class Covariance:
    """Immutable. A new one is classical."""

    @staticmethod
    def from_state(state: tuple[NDArray[Any], ...]) -> Covariance: ...
    def state(self) -> tuple[NDArray[Any], ...]: ...
    @property
    def clusters(self) -> NDArray[np.int64]: ...
    @property
    def periods(self) -> int: ...

class Inference:
    """Immutable."""

    def __init__(
        self,
        sums: Accumulator,
        solution: Solution,
        intercept: bool,
        min_norm: bool,
        frequency: bool,
        threads: int,
        absorbed: Absorbed | None,
        /,
    ) -> None: ...
    def df(self, covariance: Covariance, /) -> float: ...
    def identified_only(self) -> Inference: ...
    def dependencies(self) -> list[list[int]]: ...
    def summary(self, target: int, covariance: Covariance, threads: int, /) -> dict[str, Any]: ...
    def matrix(self, target: int, covariance: Covariance, threads: int, /) -> _Floats: ...
    def f_test(
        self, rows: _Floats, values: _Floats, target: int, covariance: Covariance, threads: int, /
    ) -> tuple[float, int, float, str]: ...
    def variance_inflation(self) -> _Floats: ...

def normal_equation(
    sums: Accumulator, fit_intercept: bool, alpha: float, threads: int, /
) -> tuple[_Floats, _Floats, _Floats, _Floats, _Floats]:
    """XᵀX, Xᵀy, the inverse, the means, and the covariances with the first feature."""

no_cluster: int

def alone_in_cell(first: NDArray[np.int64], second: NDArray[np.int64], /) -> NDArray[np.uint8]: ...
def predict_interval(
    fit: Inference,
    x: _Columns,
    weights: _View | None,
    drop: bool,
    threads: int,
    prediction: bool,
    multiplier: float,
    covariances: list[Covariance],
    /,
) -> _Floats:
    """Rows × targets × 2."""

class RobustSums:
    """Only `add` changes it. The kinds are HC0 to HC3, then one and two ways of clustering."""

    def __init__(self, kind: int, /) -> None: ...
    def add(
        self,
        fit: Inference,
        x: _Columns,
        y: _Columns,
        weights: _View | None,
        drop: bool,
        threads: int,
        first: NDArray[np.int64] | None,
        second: NDArray[np.int64] | None,
        alone: NDArray[np.uint8] | None,
        absorbed_leverage: _Floats | None,
        /,
    ) -> None: ...
    @staticmethod
    def merged(parts: tuple[RobustSums, ...], labels: list[tuple[_Codes, ...]], /) -> RobustSums:
        """`labels` is empty, or has each part's new labels for each way of clustering."""

    @property
    def nbytes(self) -> int: ...
    def finish(self, fit: Inference, threads: int, /) -> list[Covariance]: ...

max_lags: int
days_per_month: float

class RepeatedTime(ValueError):
    """Its arguments are the time and the unit."""

class SerialSums:
    """Immutable. One batch's scores, for Driscoll–Kraay if `by_time` and else for Newey–West."""

    def __init__(
        self,
        by_time: bool,
        fit: Inference,
        x: _Columns,
        y: _Columns,
        weights: _View | None,
        drop: bool,
        threads: int,
        time: NDArray[np.int64] | None,
        unit: NDArray[np.int64] | None,
        /,
    ) -> None: ...
    @staticmethod
    def merged(parts: tuple[SerialSums, ...], units: list[tuple[_Codes]], /) -> SerialSums: ...
    @property
    def nbytes(self) -> int: ...
    def finer(self, factor: int, /) -> SerialSums: ...
    def finish(
        self, fit: Inference, lags: int | None, day: int, threads: int, /
    ) -> tuple[list[Covariance], int, float, float]:
        """The fields of the C++ struct SerialErrors, in their order."""

def newey_west(
    fit: Inference,
    x: _Columns,
    y: _Columns,
    weights: _View | None,
    drop: bool,
    threads: int,
    lags: int | None,
    time: NDArray[np.int64] | None,
    day: int,
    /,
) -> tuple[list[Covariance], int, float, float]: ...

class Unidentified(ValueError):
    """Its arguments are the instrumented features at fault, and the redundant instruments."""

class TwoStage:
    """Immutable. A second pass takes it in place of an Inference."""

    def __init__(
        self,
        sums: Accumulator,
        instrumented: int,
        instruments: int,
        fit_intercept: bool,
        frequency: bool,
        threads: int,
        absorbed: Absorbed | None,
        /,
    ) -> None: ...
    def second_stage(self) -> tuple[Accumulator, Solution, Absorbed]: ...
    def redundant(self) -> list[int]: ...
    def covariances(self, of_pass: list[Covariance], /) -> list[Covariance]: ...
    def tests(
        self, first_stages: list[Covariance], /
    ) -> tuple[tuple[float, float, float], list[Any], Any, tuple[float, int]]:
        """R², adjusted and within; each first stage's F; Wu–Hausman's; and Sargan's with its df."""

class Influence:
    """Changed in place."""

    def add(
        self,
        fit: Inference,
        x: _Columns,
        y: _Columns,
        weights: _View | None,
        drop: bool,
        threads: int,
        absorbed_leverage: _Floats | None,
        /,
    ) -> None: ...
    def take(self, fit: Inference, /) -> list[_Floats]:
        """Verifies the rows, and hands over the fields of the C++ struct in their order."""

_EffectCodes: TypeAlias = Sequence[NDArray[np.signedinteger]]
"""For each effect, an int32 a row. A row with a negative one is absent."""

class LevelSums:
    """`add` changes it, so it belongs to one thread."""

    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, sums: list[_Floats], squares: _Floats, rounding: _Floats, /) -> None:
        """It empties `sums`."""
    def add(
        self,
        x: _Columns,
        y: _Columns,
        codes: _EffectCodes,
        levels: Sequence[int],
        weights: _Floats | None,
        threads: int,
        /,
    ) -> None: ...
    def take(self) -> list[_Floats]:
        """Each effect's table, which leaves none here."""
    @property
    def squares(self) -> _Floats: ...
    @property
    def rounding(self) -> _Floats: ...

class EffectGraph:
    """`solve` changes it, so it belongs to one thread."""

    checksum_modulus: ClassVar[int]
    def __init__(
        self,
        codes: _EffectCodes,
        levels: Sequence[int],
        weights: _Floats | None,
        repeated: NDArray[np.uint8] | None,
        threads: int,
        /,
    ) -> None: ...
    @property
    def singletons(self) -> int: ...
    def weights(self, effect: int, /) -> _Floats: ...
    def components(self, a: int, b: int, /) -> tuple[int, NDArray[np.int32], NDArray[np.int32]]: ...
    def rank(self, threads: int, /) -> int: ...
    def checksums(self) -> list[NDArray[np.uint32]]: ...
    def check_leverage(self, threads: int, /) -> None: ...
    def solve(self, sums: LevelSums, threads: int, /) -> tuple[list[_Floats], _Floats]:
        """The effects and each column's error. It empties `sums`."""
    def leverage(self, codes: _EffectCodes, threads: int, /) -> _Floats: ...

def code_integers(
    keys: NDArray[np.int64], threads: int, /
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
def demean(
    x: _Columns,
    y: _Columns,
    tables: Sequence[_Floats],
    codes: _EffectCodes,
    compensated: bool,
    threads: int,
    /,
) -> _Floats:
    """Columns × rows."""

def accurate(sums: Accumulator, absorbed: Absorbed, threads: int, /) -> bool: ...
def require_converged(absorbed: Absorbed, /) -> None: ...
