"""The paired scans that PAMRI trains on, and those that it is judged on."""

from collections.abc import Sequence

import attrs
import numpy as np

from mpflow.data.crops import CropSource, Variation
from mpflow.data.heads import TrainingScan
from mpflow.protocols import TrainingJob
from mpflow.toolkit import MpflowError

_NONE = Variation(**dict.fromkeys(attrs.fields_dict(Variation), 0.0))
# Every crop keeps its whole aux, and its true contrasts.
_TRAINING = attrs.evolve(
    Variation(no_aux=0, any_contrast=0, partial_aux=0),
    other_plane=0.25,
    missing_neighbours=0.15,
    lesions=0.05,
    thick_aux=0.02,
)
Sources = dict[str, CropSource]  # by target contrast


def _sources(
    scans: Sequence[TrainingScan], contrasts: Sequence[str], variation: Variation
) -> Sources:
    groups = {name: [scan for scan in scans if scan.contrast == name] for name in contrasts}
    return {name: CropSource(group, variation) for name, group in groups.items() if group}


def split_sources(
    scans: Sequence[TrainingScan],
    contrasts: Sequence[str],
    aux: str,
    share: float,
    job: TrainingJob,
) -> tuple[Sources, Sources]:
    """Crops to train on, and crops of other subjects. All of a subject's visits stay together."""
    paired = [
        attrs.evolve(scan, others={aux: scan.others[aux]})
        for scan in scans
        if scan.contrast in contrasts and aux in scan.others
    ]
    subjects = sorted({scan.subject for scan in paired})
    if len(subjects) < 2:
        raise MpflowError(
            f"{', '.join(map(str, job.folders))}: PAMRI needs two subjects, one of them to hold "
            f"out, who have both {aux} and a sharp {' or '.join(contrasts)}; found {len(subjects)}"
        )
    count = max(round(share * len(subjects)), 1)
    held = set(np.random.default_rng(job.seed).permutation(subjects)[:count])
    seen = [scan for scan in paired if scan.subject not in held]
    unseen = [scan for scan in paired if scan.subject in held]
    return _sources(seen, contrasts, _TRAINING), _sources(unseen, contrasts, _NONE)
