"""The preprocessing of a table, for an exported model."""

from typing import Any

import torch
from torch import Tensor, nn

from unbraid.modalities.table.format import FARTHEST, TableFormat


class ColumnInput(nn.Module):
    """A module that takes numbers in their own units, and each category as its place in a list."""

    def __init__(self, format_: TableFormat) -> None:
        super().__init__()
        self.format = format_
        self.numeric = [column.name for column in format_.columns if not column.levels]

    def example(self) -> dict[str, Tensor]:
        """Gives inputs to trace the model with, by name."""
        inputs = {
            "numbers": torch.zeros(2, len(self.numeric), dtype=torch.float64),
            "categories": torch.zeros(2, len(self.format.of_levels), dtype=torch.long),
        }
        return {name: values for name, values in inputs.items() if values.numel()}

    def described(self) -> dict[str, Any]:
        """Says what each input must be, for the file's metadata."""
        told = {
            "numbers": {"as": "float64 in their own units, NaN for a gap", "columns": self.numeric},
            "categories": {
                "as": "int64 places in these lists, -1 for any other value",
                "columns": {column.name: column.levels for column in self.format.of_levels},
            },
        }
        return {name: told[name] for name in self.example()}

    def forward(self, *inputs: Tensor) -> Tensor:
        format_, parts = self.format, []
        if self.numeric:
            places = {name: number for number, name in enumerate(self.numeric)}
            order = torch.tensor([places[column.name] for column in format_.of_numbers])
            values = inputs[0][:, order]
            centre, spread, knee = map(torch.from_numpy, format_.scales())
            bent = (values / knee.where(knee > 0, 1)).float().asinh().double()
            gaps = values != values
            scaled = ((bent.where(knee > 0, values) - centre) / spread).float()
            parts.append(scaled.where(~gaps, 0).clamp(-FARTHEST, FARTHEST))
            parts += [gaps.float()[:, format_.flagged]] if format_.flagged else []
        for place, column in enumerate(format_.of_levels):
            parts.append((inputs[-1][:, place, None] == torch.arange(len(column.levels))).float())
        return torch.cat(parts, 1)
