"""What absorbed effects add to a saved formula model. docs/format.md describes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from gramian._data.design import Array
from gramian._data.label_table import LabelTable
from gramian._data.labels import Values, to_text
from gramian._fitting.state import Fit
from gramian._formula.effect_levels import Crossing, EffectLevels
from gramian._formula.effects import Effects, Split
from gramian._formula.parse import Formula


def _packed(values: Values) -> Array:
    """As the bytes of an Arrow stream, which keeps their type."""
    if isinstance(values, np.ndarray):
        values = to_text(values) if values.dtype.hasobject else pa.array(values)
    batch, sink = pa.record_batch({"level": values}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _unpacked(packed: Array) -> Values:
    values = pa.ipc.open_stream(pa.py_buffer(packed.tobytes())).read_next_batch().column(0)
    values.validate(full=True)
    return values


def describe_effects(effects: Effects) -> dict[str, Any]:
    levels = effects.levels
    return {
        "factors": [_packed(table.values) for table in levels.factors.values()],
        "pairs": [[table.values for table in crossing.pairs] for crossing in levels.crossings],
        "dropped": levels.dropped,
        "layers": effects.layers,
        "splits": [tuple(split) for split in effects.splits],
        "singletons": effects.singletons,
        "checksums": effects.checksums,
    }


def restore_effects(formula: Formula, fit: Fit, described: Mapping[str, Any]) -> Effects:
    stored = zip(formula.effect_factors, described["factors"], strict=True)
    factors = {factor.name: LabelTable(_unpacked(packed)) for factor, packed in stored}
    crossings = [
        Crossing(tuple(len(factors[f.name]) for f in term), tuple(map(LabelTable, pairs)))
        for term, pairs in zip(formula.effects, described["pairs"], strict=True)
    ]
    levels = EffectLevels(formula.effects, factors, crossings, described["dropped"])
    layers, sizes = described["layers"], levels.sizes
    splits = [Split((j, k), count, (a, b)) for (j, k), count, (a, b) in described["splits"]]
    checksums = described.get("checksums", ())
    agreeing = [
        [own.shape for own in checksums] in ([], [(n,) for n in sizes]),
        bool(layers and fit.absorbed),
        *(len(crossing.pairs) + 1 == len(crossing.sizes) for crossing in crossings),
        *(
            [t.shape for t in layer] == [(n, fit.sums.features + 1) for n in sizes]
            for layer in layers
        ),
        *(g is None or g.shape == (n,) for g, n in zip(levels.dropped, sizes, strict=True)),
        *([a.shape for a in s.numbers] == [(sizes[k],) for k in s.effects] for s in splits),
    ]
    if not all(agreeing):
        raise ValueError("its absorbed effects disagree on their levels or columns")
    if not all(np.isfinite(table).all() for layer in layers for table in layer):
        raise ValueError("its absorbed effects are not finite")
    return Effects(levels, layers, splits, int(described["singletons"]), checksums)
