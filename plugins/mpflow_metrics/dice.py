"""The overlap of two segmentations."""

import attrs
import torch
from attrs.validators import min_len, optional

from mpflow.protocols import Comparison
from mpflow.toolkit import MpflowError


@attrs.frozen
class Dice:
    """Dice overlap of the result's label map with the true one. Higher is better.

    It is 1 where both are empty. All of the volume counts, so a false lesion anywhere lowers it.
    """

    labels: tuple[int, ...] | None = attrs.field(default=None, validator=optional(min_len(1)))
    """The labels that together make the structure. By default, all but 0."""

    automatic = "labels"

    def score(self, comparison: Comparison) -> float:
        if comparison.result_labels is None or comparison.truth_labels is None:
            raise MpflowError("it needs label maps; pass --truth-labels and --labels")
        both = torch.stack([comparison.result_labels, comparison.truth_labels])
        wanted = torch.tensor(self.labels or (0,), device=both.device)
        found, true = torch.isin(both, wanted, invert=self.labels is None)
        total = int(found.sum() + true.sum())
        return 2 * int((found & true).sum()) / total if total else 1.0
