"""What holds for a pass on any engine."""

from operator import add

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from gramian import Regressor
from gramian._engines.engine import Pass, merge_in_order
from gramian._engines.local import Local


@pytest.mark.parametrize("threads", [1, 3])
def test_pieces_are_merged_and_mapped_in_order(threads):
    partitions = ["ab", "", "cde", "f", "", "gh"]
    letters = Pass(Local(lambda: partitions, threads), list)
    assert letters.reduce(str.upper, add) == "ABCDEFGH"
    assert letters.map(lambda letter: np.array([ord(letter)]), ()).tolist() == [*b"abcdefgh"]
    assert "".join(letters) == "abcdefgh"


def test_no_rows():
    nothing = Pass(Local(lambda: ["", ""]), list)
    assert nothing.map(np.array, (2,)).shape == (0, 2)
    with pytest.raises(ValueError, match="no rows"):
        nothing.reduce(str.upper, add)


def test_summaries_that_grow_are_copied_a_logarithmic_number_of_times():
    copied = []

    def merge(first, second):
        copied.append(len(first) + len(second))
        return np.concatenate([first, second])

    total = merge_in_order((np.array([k]) for k in range(1024)), merge)
    assert total.tolist() == list(range(1024))
    assert sum(copied) <= 2 * 1024 * 10


@pytest.fixture
def shuffled(rng):
    x = rng.normal(size=400)
    frame = pd.DataFrame({"x": x, "y": 3 * x, "w": 1.0, "key": rng.integers(0, 9, 400)})
    with dask.config.set({"dataframe.shuffle.method": "disk"}):
        yield dd.from_pandas(frame, npartitions=6).set_index("key")


@pytest.mark.parametrize(
    "split",
    [
        lambda frame: (frame[["x"]].values, frame.y.values),
        lambda frame: (frame[["x"]], frame.y.compute().to_numpy()),
        lambda frame: (frame[["x"]], frame.y, frame.w.to_dask_array()),
    ],
)
def test_inputs_that_are_shuffled_apart_are_refused_and_the_cures_work(shuffled, split):
    with pytest.raises(ValueError, match=r"shuffle the rows of X and of \w+ separately"):
        Regressor().fit(*split(shuffled))
    assert Regressor().fit(*split(shuffled.persist())).coef_ == pytest.approx([3])
    assert Regressor().fit(shuffled[["x"]], shuffled.y, shuffled.w).coef_ == pytest.approx([3])
