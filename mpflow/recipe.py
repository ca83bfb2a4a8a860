"""Recipes: frozen attrs classes to and from TOML."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs
import cattrs
from attrs.validators import and_, ge, gt, le, optional

from mpflow.errors import MpflowError, unknown
from mpflow.protocols import (
    Acquisition,
    AuxGuidance,
    Part,
    Prior,
    Sampler,
    Seeder,
    Trainer,
    complete,
)
from mpflow.registry import KINDS, class_name, implements, registry

FORMAT = 1
SIDECAR_FORMAT = 2  # it adds "plan" to format 1, whose other keys mean what they did
MAX_BYTES = 1 << 20
_SUFFIXES = (".toml", ".json")
Table = dict[str, Any]
T = TypeVar("T")


@attrs.frozen
class Recipe:
    """The components of a run, and the settings that belong to none of them."""

    description: str = ""
    operator: Acquisition | None = None
    """Inferred from the scan when absent, or when its table has settings but no name."""
    prior: Prior | None = None
    guidance: AuxGuidance | None = None
    sampler: Sampler | None = None
    seeder: Seeder | None = None
    trainer: Trainer | None = None
    noise: float | None = attrs.field(default=None, validator=optional(ge(0)))
    """Standard deviation of the noise, in the scan's units. Estimated when absent."""
    scale: float | None = attrs.field(default=None, validator=optional(gt(0)))
    """Intensity of bright tissue, in the scan's units. Estimated when absent."""
    contrast: str | None = None
    """The scan's contrast, where neither a flag nor its file name gives one."""
    aux_contrast: str | None = None
    """The guide's contrast, likewise."""
    stated_for: tuple[str, ...] = ()
    """In a sidecar: digests of the images whose contrast a flag gave. For them, it holds again."""
    layout: str | None = None
    """The axes of a .npy scan, as in "coils,rows,cols"."""
    register: bool = True
    """Register the aux, and refuse one that does not match. False trusts the headers."""
    views: int = attrs.field(default=1, validator=and_(ge(1), le(8)))
    """Average this many runs, each in another plane or mirror image."""
    samples: int = attrs.field(default=1, validator=and_(ge(1), le(10_000)))
    """Draw this many times; more than one also gives a standard deviation map."""
    seed: int = attrs.field(default=0, validator=and_(ge(0), le(2**63 - 1)))
    """Seeds all randomness."""
    when: Table = attrs.field(factory=dict)
    """Settings that apply to one operator only, as in `[when.kspace.sampler]`."""
    operator_settings: Table = attrs.field(factory=dict)
    """The `[operator]` table where it has no name. It applies to the inferred operator."""

    def files(self) -> list[Path]:
        """The weights and kernels that its components read."""
        parts = (
            part for key, part in attrs.asdict(self, recurse=False).items() if key in KINDS and part
        )
        return [path for part in parts for path in complete(Part, part).files()]

    def for_operator(self, name: str) -> "Recipe":
        if name not in self.when:
            return self
        return from_table(_merge(to_table(self) | {"when": {}}, self.when[name]))


RecipeSource = str | Path | Recipe
Settings = Iterable[str] | Mapping[str, Any]


def _exact(value: Any, wanted: type) -> Any:
    """cattrs would turn "no" into True and 2.5 into 2."""
    if wanted is float and type(value) is int:
        return float(value)
    if type(value) is not wanted or value != value or value in (float("inf"), float("-inf")):
        names = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
        raise ValueError(f"expected {names[wanted]}, not {value!r}")
    return value


_converter = cattrs.Converter(forbid_extra_keys=True)
for _type in (bool, int, float, str):
    _converter.register_structure_hook(_type, _exact)
_converter.register_structure_hook_func(  # `component` has built these already
    lambda wanted: wanted in (Acquisition, Prior, AuxGuidance, Sampler, Seeder, Trainer),
    lambda built, _: built,
)


def _describe(error: BaseException, _: type | None) -> str:
    if isinstance(error, cattrs.ForbiddenExtraKeysError):
        known = attrs.fields_dict(error.cl)
        return "; ".join(str(unknown("key", key, known)) for key in sorted(error.extra_fields))
    return "a value is required" if isinstance(error, KeyError) else str(error.args[0])


def _structure(table: Mapping[str, Any], settings: type[T], path: str) -> T:
    try:
        return _converter.structure(table, settings)
    except cattrs.BaseValidationError as error:
        faults = cattrs.transform_error(error, path, _describe)
        raise MpflowError("; ".join(faults).replace(" @ ", " at ")) from error


def component(kind: str, table: Mapping[str, Any]) -> Any:
    """A registered component from its table: `name`, then its settings."""
    if implements(kind, table):  # already built, in Python
        for other in KINDS:
            if registry().knows(other, type(table)) and not registry().knows(kind, type(table)):
                raise MpflowError(f"{class_name(type(table))} is a {other}, and not a {kind}")
        return table
    if not isinstance(table, Mapping) or not isinstance(table.get("name"), str):
        raise MpflowError(f'[{kind}] needs a name, as in {kind}.name = "..."')
    if table["name"] == "none":
        return None
    settings = {key: value for key, value in table.items() if key != "name"}
    return _structure(settings, registry().find(kind, table["name"]), kind)


def _check_for_some_operator(settings: Table) -> None:
    """So that a slip fails at once, and not only when a scan has been read."""
    kinds = registry().inferable_operators().values()
    known = {key for kind in kinds for key in attrs.fields_dict(kind)}
    if strange := settings.keys() - known:
        raise MpflowError(f"{unknown('key', min(strange), known)} at operator; or name an operator")


def from_table(table: Mapping[str, Any]) -> Recipe:
    fields = {key: value for key, value in table.items() if key != "format"}
    if isinstance(operator := fields.get("operator"), dict) and "name" not in operator:
        _check_for_some_operator(operator)
        fields["operator_settings"] = fields.pop("operator")
    fields = {
        key: component(key, value) if key in KINDS else value for key, value in fields.items()
    }
    return _structure(fields, Recipe, "recipe")


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list | tuple) else value


def to_table(recipe: Recipe) -> Table:
    """Every setting, defaults too, so that a stored recipe outlives a change of defaults."""
    table: Table = {"format": FORMAT}
    for key, value in attrs.asdict(recipe, recurse=False).items():
        if key in KINDS and registry().knows(key, type(value)):
            value = {"name": registry().name_of(key, type(value))} | _converter.unstructure(value)
        table[key] = value
    unnamed = table.pop("operator_settings")
    return _without_none(table | {"operator": table["operator"] or unnamed or None})


def to_json(recipe: Recipe) -> Table:
    """As `to_table`. A component that was made in Python has no table, so its class is named."""
    return json.loads(json.dumps(to_table(recipe), default=lambda p: {"name": class_name(type(p))}))


def _merge(base: Table, changes: Table) -> Table:
    merged = dict(base)
    for key, value in changes.items():
        old = base.get(key)
        both_tables = isinstance(old, dict) and isinstance(value, dict)
        # Another component does not inherit the settings of the one it replaces.
        if both_tables and len({str(t["name"]) for t in (base[key], value) if "name" in t}) < 2:
            value = _merge(base[key], value)
        merged[key] = value
    return merged


def _override(base: Table, changes: Table) -> Table:
    """`changes` win over the base's `when` tables too."""
    general = {key: value for key, value in changes.items() if key != "when"}
    when = {}
    for name, special in _when(base).items():
        full = _merge(_merge(base | {"when": {}}, special), general)
        when[name] = {key: full[key] for key in special}
    return _merge(base | {"when": when}, changes)


def _when(table: Table) -> dict[str, Table]:
    when = table.get("when", {})
    if not isinstance(when, dict) or not all(isinstance(t, dict) for t in when.values()):
        raise MpflowError("'when' holds one table for each operator, as in [when.kspace.sampler]")
    return when


def parse_setting(setting: str) -> Table:
    """`a.b=value` as a table. The value is TOML, or else plain text."""
    key, equals, text = setting.partition("=")
    parts = key.strip().split(".")
    if not equals or not all(parts) or len(parts) > 16:
        raise MpflowError(f"--set takes key=value, not {setting!r}")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        value = text
    if parts[-1] in KINDS and isinstance(value, str):  # `guidance=nmi` names a component
        value = {"name": value}
    for part in reversed(parts):
        value = {part: value}
    return value


def read_sidecar(text: str) -> Table:
    record = json.loads(text)
    if record.get("format", 1) not in (1, SIDECAR_FORMAT):
        raise ValueError(f"its format is {record['format']!r}; a newer mpflow wrote it")
    return record


def _read(source: str | Path, seen: tuple[Path, ...] = ()) -> Table:
    is_file = isinstance(source, Path) or source.lower().endswith(_SUFFIXES)
    path = Path(source) if is_file else registry().find("recipe", str(source))
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError("a recipe is at most 1 MiB")
        text = path.read_text(encoding="utf-8-sig")
        table = (
            read_sidecar(text)["recipe"] if path.suffix.lower() == ".json" else tomllib.loads(text)
        )
        if table.get("format", FORMAT) != FORMAT:
            raise ValueError(f"its format is {table['format']!r}, and this mpflow reads {FORMAT}")
        if path.resolve() in seen:
            raise ValueError("it extends itself")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise MpflowError(f"{path}: cannot be read as a recipe: {error}") from error
    if "extends" not in table:
        return table
    parent = str(table.pop("extends"))
    parent = str(path.parent / parent) if parent.lower().endswith(_SUFFIXES) else parent
    return _override(_read(parent, (*seen, path.resolve())), table)


def load_recipe(source: RecipeSource = "default", settings: Settings = ()) -> Recipe:
    """A recipe by name, from a TOML file or from a run's sidecar, changed by `settings`.

    `settings` are `key=value` texts, or a nested mapping shaped like the recipe.
    """
    if isinstance(source, Recipe) and not settings:
        return source
    table = to_table(source) if isinstance(source, Recipe) else _read(source)
    changes = [dict(settings)] if isinstance(settings, Mapping) else map(parse_setting, settings)
    for change in changes:
        table = _override(table, change)
    recipe = from_table(table)
    inferable = registry().inferable_operators().values()
    possible = inferable if recipe.operator is None else [type(recipe.operator)]
    for name, special in _when(table).items():  # so that a slip fails now, not on some later scan
        if registry().find("operator", name) not in possible:
            # Its operator cannot run, and these settings must not be held against another.
            special = {key: value for key, value in special.items() if key != "operator"}
        if attrs.evolve(recipe, when={name: special}).for_operator(name).layout != recipe.layout:
            raise MpflowError(
                f"when.{name}.layout comes too late, as it is needed to read the scan"
            )
    return recipe
