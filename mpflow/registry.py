"""Finds plugins through entry points and lists what they register."""

from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import attrs
import pluggy

from mpflow.errors import MpflowError, unknown

API_VERSION = 1
Kind = Literal["operator", "prior", "guidance", "sampler", "seeder", "metric", "trainer"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_METHODS = {
    "operator": ("build",),
    "prior": ("bind",),
    "guidance": ("bind",),
    "sampler": ("start", "step"),
    "seeder": ("seed",),
    "metric": ("score",),
    "trainer": ("train",),
}

hookimpl = pluggy.HookimplMarker("mpflow")
_hookspec = pluggy.HookspecMarker("mpflow")
T = TypeVar("T")


def implements(kind: str, candidate: object) -> bool:
    """Whether a class or an object has the methods of this kind of component."""
    return all(callable(getattr(candidate, method, None)) for method in _METHODS[kind])


def _is_inferable(settings: type) -> bool:
    from mpflow.protocols import Acquisition, complete, overrides  # it imports torch

    return overrides(complete(Acquisition, settings), Acquisition.recognises)


def class_name(settings: type) -> str:
    """What a component that no plugin registers is called in messages and sidecars."""
    return f"{settings.__module__}.{settings.__qualname__}"


@attrs.frozen
class Component:
    """A frozen attrs class whose fields are a recipe's settings, under the name recipes use."""

    kind: Kind = attrs.field(validator=attrs.validators.in_(KINDS))
    name: str = attrs.field(validator=attrs.validators.matches_re(r"(?!none$)[\w+-]+"))
    settings: type[Any] = attrs.field()

    @settings.validator
    def _fits_its_kind(self, _: object, settings: type) -> None:
        if not isinstance(settings, type) or not attrs.has(settings):
            raise TypeError(f"{settings!r} is not an attrs class")
        if not implements(self.kind, settings):
            needed = " and ".join(_METHODS[self.kind])
            raise TypeError(f"the {self.kind} '{self.name}' must define {needed}")
        if self.kind == "operator" and _is_inferable(settings):  # it is built, bare, for every scan
            required = any(field.default is attrs.NOTHING for field in attrs.fields(settings))
            if required:
                raise TypeError(f"'{self.name}' recognises scans, so each setting needs a default")


class Hooks:
    """What a plugin module may implement. It also states `MPFLOW_API = 1`."""

    @_hookspec
    def mpflow_components(self) -> Iterable[Component]:
        """The components that the plugin offers."""
        raise NotImplementedError

    @_hookspec
    def mpflow_recipes(self) -> Iterable[Path]:
        """TOML recipes, each known by its file's stem."""
        raise NotImplementedError


@attrs.frozen
class Entry:
    """A component or a recipe file, and the distribution that brought it."""

    kind: str
    name: str
    target: Any
    distribution: str


@attrs.frozen
class Registry:
    """Everything installed. `faults` describes the plugins that could not be used."""

    entries: tuple[Entry, ...]
    faults: tuple[str, ...]

    def of_kind(self, kind: str) -> list[Entry]:
        return sorted((e for e in self.entries if e.kind == kind), key=lambda e: e.name)

    def find(self, kind: str, name: str) -> Any:
        """The settings class, or the recipe file, registered as `name` or `distribution:name`."""
        entries = self.of_kind(kind)
        found = [e for e in entries if name in (e.name, f"{e.distribution}:{e.name}")]
        if not found:
            error = unknown(kind, name, (e.name for e in entries))
            raise MpflowError("; ".join([str(error), *self.faults]))
        if len(found) > 1:
            raise MpflowError(_clash(found))
        return found[0].target

    def inferable_operators(self) -> dict[str, type]:
        """Those that can be chosen without a recipe, by names that `find` resolves."""
        kinds = (e.target for e in self.of_kind("operator") if _is_inferable(e.target))
        return {self.name_of("operator", settings): settings for settings in kinds}

    def knows(self, kind: str, settings: type) -> bool:
        return any(entry.target is settings for entry in self.of_kind(kind))

    def name_of(self, kind: str, settings: type) -> str:
        """A name that `find` resolves to this class, if it is registered."""
        entries = self.of_kind(kind)
        for entry in entries:
            if entry.target is settings:
                shared = sum(other.name == entry.name for other in entries) > 1
                return f"{entry.distribution}:{entry.name}" if shared else entry.name
        return class_name(settings)


def _clash(entries: list[Entry]) -> str:
    choices = " or ".join(f"'{e.distribution}:{e.name}'" for e in entries)
    return f"the {entries[0].kind} '{entries[0].name}' is registered twice; write {choices}"


def _results(hook: Callable[[], list[Iterable[T]]]) -> list[T]:
    return [item for items in hook() for item in items]


def _load(point: EntryPoint, distribution: str) -> list[Entry]:
    plugin = point.load()
    version = getattr(plugin, "MPFLOW_API", None)
    if version != API_VERSION:
        raise MpflowError(f"it states MPFLOW_API = {version}, and this mpflow has {API_VERSION}")
    # One manager to a plugin: a shared one would stop at the first hook that raises.
    manager = pluggy.PluginManager("mpflow")
    manager.add_hookspecs(Hooks)
    manager.register(plugin)
    manager.check_pending()
    components: list[Component] = _results(manager.hook.mpflow_components)
    recipes: list[Path] = _results(manager.hook.mpflow_recipes)
    entries = [
        *(Entry(c.kind, c.name, c.settings, distribution) for c in components),
        *(Entry("recipe", path.stem, path, distribution) for path in recipes),
    ]
    if not manager.get_hookcallers(plugin):
        raise MpflowError("it registers nothing, as no function is marked with @hookimpl")
    if len({(entry.kind, entry.name) for entry in entries}) < len(entries):
        raise MpflowError("it registers one name twice")
    return entries


@cache
def registry() -> Registry:
    """Load every installed plugin, once. One that fails is recorded and leaves the rest working."""
    entries: list[Entry] = []
    faults = []
    for point in entry_points(group="mpflow"):
        distribution = point.dist.name if point.dist else point.module
        try:
            entries += _load(point, distribution)
        except (Exception, SystemExit) as error:  # a stranger's import can raise anything
            cause = error if isinstance(error, MpflowError) else f"{type(error).__name__}: {error}"
            faults.append(f"plugin '{point.name}' of {distribution} was not loaded: {cause}")
    namesakes: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        namesakes.setdefault((entry.kind, entry.name), []).append(entry)
    faults += [_clash(group) for group in namesakes.values() if len(group) > 1]
    return Registry(tuple(entries), tuple(faults))
