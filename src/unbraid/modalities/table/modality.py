"""Rows of a table as a kind of data."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from unbraid.core.errors import warn
from unbraid.core.seeds import at_most
from unbraid.data.inputs import Inputs
from unbraid.data.records import Records
from unbraid.methods.base import Method, PresetContext, Recipe
from unbraid.modalities.base import Dotted, Modality
from unbraid.modalities.format import TrainingData
from unbraid.modalities.settings import DataSettings
from unbraid.modalities.table.format import TableFormat
from unbraid.splits.splits import Split

_WIDEST_AT_FULL_RATE = 2000  # at 20,000 columns the full rate diverges
_COMPARED_ROWS = 100_000
_FAST: Recipe = {
    "network.width": 8,
    "network.depth": 1,
    "network.dropout": 0.1,
    "method.switching": 5.0,
    "training.steps": 3000,
    "training.batch_size": 64,
    "training.learning_rate": 3e-3,
    "training.weight_decay": 0.05,
}


class Tabular(Modality[TableFormat]):
    """Tables: named columns of any type, or an array (N, D)."""

    kind, format, called, renders = "table", TableFormat, "a table", "row"
    style_source, drawn_as_data, is_linear = "their numbers and missing values", True, True

    def accepts(self, samples: Any, settings: Dotted) -> bool:
        return isinstance(samples, Records) or len(getattr(samples, "shape", ())) == 2

    def defaults(self, context: PresetContext, samples: Any, chosen: Dotted) -> Recipe:
        fast = _FAST if context.preset == "fast" else {}
        return super().defaults(context, samples, chosen) | fast

    def validate(self, settings: Dotted) -> Iterator[tuple[str, str]]:
        if settings.get("data.backbone"):
            yield "data.backbone", "--backbone is for pictures and text, and this is a table"
        yield from super().validate(settings)

    def fit(
        self, samples: Any, split: Split, settings: DataSettings, device: str
    ) -> tuple[TableFormat, Inputs]:
        fitted = TableFormat.fit(samples, split.train)
        if fitted.continuous >= 3:  # with fewer, rows may agree by chance
            _warn_of_repeats(fitted.inputs(samples), split)
        return fitted, fitted.inputs(samples)

    def fast_defaults(
        self, data: TrainingData[TableFormat], method: Method, chosen: Dotted
    ) -> Recipe:
        if not (data.classes and hasattr(method, "content_size")) or "method.code_size" in chosen:
            return {}
        # With room to spare the content takes in the site, and swaps then change nothing.
        return {"method.content_size": min(len(data.classes) + 2, method.code_size // 2)}

    def rate_factor(self, format_: TableFormat) -> float:
        """Slows wide tables, as under Adam the first layer's step grows with the columns."""
        return min(1, _WIDEST_AT_FULL_RATE / format_.shape[0])

    def likelihood(self, format_: TableFormat) -> Any:
        from unbraid.losses.likelihoods import Columns  # and with it PyTorch

        binary = len(format_.of_numbers) - format_.continuous
        levels = [len(column.levels) for column in format_.of_levels]
        return Columns(format_.continuous, binary, format_.flagged, levels)

    def unpack(self, format_: TableFormat, arrays: Mapping[str, np.ndarray]) -> Inputs:
        take = super().unpack(format_, arrays).take
        return Inputs(take, lambda rows: format_.shown(take(rows), real=True))

    def contents(self, format_: TableFormat, samples: Any, rows: np.ndarray) -> Iterator[bytes]:
        """Yields rows as the network sees them, so that no spelling or column order matters."""
        for x in format_.inputs(samples).chunks(rows):
            yield from (row.tobytes() for row in (x.astype("<f2") + 0).astype("<f2"))

    def onnx_input(self, format_: TableFormat) -> Any:
        from unbraid.modalities.table.onnx_input import ColumnInput

        return ColumnInput(format_)


def _warn_of_repeats(inputs: Inputs, split: Split) -> None:
    def rows_of(rows: np.ndarray) -> Iterator[int]:
        return (hash(row.tobytes()) for x in inputs.chunks(rows) for row in x)

    train, held = split.train, np.setdiff1d(split.held_out, split.train)
    if not len(split.held_out):  # as cross-validation will
        train = np.setdiff1d(train, held := at_most(train, min(len(train) // 5, _COMPARED_ROWS)))
    trained = set(rows_of(train[:_COMPARED_ROWS]))
    if (repeats := sum(row in trained for row in rows_of(held))) > 0.05 * len(held):
        warn(
            f"{repeats:,} held-out rows repeat a training row, so the scores are too good. Remove "
            "the repeats."
        )
