"""A recipe, resolved once for one scan. Everything after this reads the plan alone."""

import hashlib
import warnings
from collections.abc import Sequence

import attrs

from mpflow.errors import MpflowError
from mpflow.protocols import Acquisition, Prior, Sampler, complete
from mpflow.recipe import Recipe, RecipeSource, Settings, component, load_recipe
from mpflow.registry import registry
from mpflow.scans.contrasts import ANY, check_spelling, contrast_name
from mpflow.scans.intensity import sample_of
from mpflow.scans.types import Image, Scan, Stacks
from mpflow.solver.problem import Method


@attrs.frozen
class Plan:
    asked: Recipe
    """With its `when` tables and the flags, so that it can be used on another scan."""
    recipe: Recipe
    """What runs: it names its operator and contrasts, and holds no part that would go unused."""
    operator_name: str
    notes: tuple[str, ...] = ()

    @property
    def method(self) -> Method:
        r = self.recipe
        return Method(r.sampler, r.prior, r.guidance, r.seeder, r.views, r.samples, r.seed)

    @property
    def guide_contrasts(self) -> list[str]:
        return self.recipe.aux_contrast.split(",") if self.recipe.aux_contrast else []


def choose_recipe(
    recipe: RecipeSource | None, settings: Settings, seed: int | None, samples: int | None
) -> Recipe:
    """The default may give one answer whatever the seed, so draws have a default of their own."""
    flags = {"seed": seed, "samples": samples}
    chosen = load_recipe(
        recipe or ("default-samples" if (samples or 1) > 1 else "default"), settings
    )
    return load_recipe(chosen, {key: value for key, value in flags.items() if value is not None})


def _surest_operator(scan: Scan) -> str:
    claims = {}
    for name, settings in registry().inferable_operators().items():
        try:
            claims[name] = float(complete(Acquisition, settings()).recognises(scan))
        except Exception as error:  # a stranger's fault must leave the other operators working
            message = f"the operator '{name}' failed, and was passed over: {error}"
            warnings.warn(message, stacklevel=1)
    surest = [name for name, claim in claims.items() if 0 < claim == max(claims.values())]
    if len(surest) != 1:
        both = f"the operators {' and '.join(surest)} each recognise"
        cause = both if surest else "no operator recognises"
        raise MpflowError(f"{scan.source}: {cause} it; name one, as in --set operator=NAME")
    return surest[0]


def with_operator(recipe: Recipe, scan: Scan) -> tuple[str, Recipe]:
    """The name of the scan's operator, and the recipe with that operator and its `when` table."""
    inferred = recipe.operator is None
    name = (
        _surest_operator(scan)
        if inferred
        else registry().name_of("operator", type(recipe.operator))
    )
    recipe = recipe.for_operator(name)
    if recipe.operator is not None:
        return registry().name_of("operator", type(recipe.operator)), recipe
    try:
        operator = component("operator", {"name": name} | recipe.operator_settings)
    except MpflowError as error:
        raise MpflowError(f"{scan.source}: its operator is '{name}': {error}") from error
    return name, attrs.evolve(recipe, operator=operator, operator_settings={})


def with_fitting_parts(recipe: Recipe, guided: bool = True) -> Recipe:
    """The prior, set up for the sampler. Parts that cannot work together are refused."""
    if (sampler := complete(Sampler, recipe.sampler)) is None:
        raise MpflowError('the recipe has no sampler; begin it with extends = "default"')
    if recipe.guidance is not None and not sampler.uses_guidance:
        raise MpflowError("the recipe's sampler takes no guidance; add --set guidance=none")
    prior = recipe.prior if sampler.uses_prior else None
    if prior is not None:
        prior = complete(Prior, prior).for_sampler(sampler) or prior
    return attrs.evolve(recipe, prior=prior, guidance=recipe.guidance if guided else None)


def _digest(scan: Scan) -> str:
    data = scan.images[0].data if isinstance(scan, Stacks) else scan.data
    return hashlib.sha256(sample_of(data).tobytes()).hexdigest()[:16]


def _contrast_notes(names: Sequence[str], prior: Prior | None) -> tuple[str, ...]:
    trained = (prior and complete(Prior, prior).contrasts()) or ()
    for name in set(names) - set(trained):
        check_spelling(name)
    return tuple(
        f"the prior was not trained on '{name}', and treats it as any contrast; it knows "
        + ", ".join(known for known in trained if known != ANY)
        for name in dict.fromkeys(names)
        if trained and name not in trained
    )


def _each_guide(text: str | None, count: int) -> list[str | None]:
    names: list[str | None] = [*text.split(",")] if text else [None]
    return names * count if len(names) == 1 else [*names, *[None] * count][:count]


def resolve(
    recipe: Recipe,
    scan: Scan,
    guides: Sequence[Image] = (),
    contrast: str | None = None,
    aux_contrast: str | None = None,
) -> Plan:
    """A contrast comes from its flag, or else from the file, or else from the recipe."""
    if aux_contrast and guides and aux_contrast.count(",") + 1 not in (1, len(guides)):
        raise MpflowError("give --aux-contrast once for all guides, or once for each")
    images, flags = [scan, *guides], [contrast, *_each_guide(aux_contrast, len(guides))]
    stated = {"contrast": contrast, "aux_contrast": aux_contrast}
    asked = load_recipe(recipe, {key: value for key, value in stated.items() if value})
    if flagged := [_digest(image) for image, flag in zip(images, flags, strict=True) if flag]:
        asked = attrs.evolve(asked, stated_for=tuple(sorted({*flagged, *recipe.stated_for})))
    name, resolved = with_operator(asked, scan)
    resolved = with_fitting_parts(resolved, bool(guides))
    stored = [resolved.contrast, *_each_guide(resolved.aux_contrast, len(guides))]
    names = [
        contrast_name(
            flag or (_digest(image) in asked.stated_for and kept) or image.contrast or kept or ANY
        )
        for image, flag, kept in zip(images, flags, stored, strict=True)
    ]
    contrasts = {"contrast": names[0], "aux_contrast": ",".join(names[1:]) or None}
    resolved = attrs.evolve(resolved, when={}, stated_for=(), **contrasts)  # type: ignore[arg-type]
    return Plan(asked, resolved, name, _contrast_notes(names, resolved.prior))
