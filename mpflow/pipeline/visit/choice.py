"""What a cohort asks of each of its visits."""

import attrs

from mpflow.pipeline.visit.labels import contrast_of_label


@attrs.frozen
class Choice:
    """Contrasts are named as in "t2", which stands for T2w both before and after contrast agent."""

    contrasts: tuple[str, ...] = ()
    """Those to make; by default, all. The others may still guide."""
    aux_contrast: str | None = None
    """The only contrast that may guide, or "none"."""
    named_operator: bool = False
    """The recipe's own operator runs on one scan of each contrast. Since blur does not show in a
    header, it also runs on a sharp scan, if `contrasts` names that."""

    def makes(self, label: str) -> bool:
        return not self.contrasts or contrast_of_label(label) in self.contrasts

    def may_guide(self, label: str) -> bool:
        return self.aux_contrast in (None, contrast_of_label(label))


EVERYTHING = Choice()
