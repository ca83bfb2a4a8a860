"""Real slices, measured by a built-in recipe's operator."""

from functools import cache

import mpflow
from benchmarks.study.subjects import find_labelled, load_subject


@cache
def lesion_slabs(folder):
    """Each subject's T2 and T1, in eight axial slices through the lesion."""
    return [load_subject(files).through_lesion(8) for files in find_labelled(folder, ("t2", "t1"))]


def reconstructed(subject, task, recipe, settings=(), samples=None):
    """The T2 measured with 1% noise, then reconstructed with the T1, which is already aligned."""
    scan = mpflow.simulate(subject.truth, recipe=task).scan
    options = {"recipe": recipe, "settings": ["register=false", *settings], "samples": samples}
    return mpflow.reconstruct(scan, subject.images[1], contrast="t2", aux_contrast="t1", **options)
