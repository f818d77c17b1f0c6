"""The sources that are installed, and the connections that are configured for them."""

import importlib.util
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from wakeon.adapters.contract import AnyAdapter, Condition, Connection, template_of
from wakeon.messages.errors import BadSettings, RequestRefused
from wakeon.messages.text import one_line, shown
from wakeon.messages.validation import parse, suggest

ENTRY_POINT_GROUP = "wakeon.adapters"


@cache
def _installed() -> dict[str, EntryPoint]:
    return {each.name: each for each in entry_points(group=ENTRY_POINT_GROUP)}


class Catalog:
    """Adapters are imported on first use, so that an unused source costs nothing."""

    def __init__(
        self,
        connections: Mapping[str, Mapping[str, Any]],
        adapters: Iterable[type[AnyAdapter]] = (),
    ) -> None:
        self._loaded = {adapter.source: adapter for adapter in adapters}
        # An empty table holds no mistake, so its adapter need not be imported to check it.
        self._connections = {
            name: self._configure(name, table)
            if table or name not in _installed()
            else (name, None)
            for name, table in connections.items()
        }

    def sources(self) -> list[str]:
        return sorted({*self._loaded, *_installed()})

    def adapter(self, source: str) -> type[AnyAdapter]:
        if source not in self._loaded:
            if source not in _installed():
                given = one_line(source, 60)
                valid = suggest(given, [*self.sources(), "group"])
                raise RequestRefused(f"`source` cannot be `{given}`. {valid}")
            try:
                self._loaded[source] = _installed()[source].load()
            except Exception as error:
                raise RequestRefused(f"The source `{source}` failed to load: {error}") from error
        return self._loaded[source]

    def loadable(self) -> list[type[AnyAdapter]]:
        """Every adapter that imports. A broken plug-in takes no other down."""
        found = []
        for source in self.sources():
            try:
                found.append(self.adapter(source))
            except RequestRefused:
                continue
        return found

    def connections(self, source: str) -> list[str]:
        return [name for name, (owner, _) in self._connections.items() if owner == source]

    def obstacle(self, source: str, *, for_agent: bool) -> str | None:
        """Why this source cannot be used, with the remedy."""
        adapter = self.adapter(source)
        if adapter.requires and not importlib.util.find_spec(adapter.requires[0]):
            extra = adapter.requires[1]
            return f"The source `{source}` needs an extra: pip install 'wakeon[{extra}]'"
        if for_agent and not adapter.local and not self.connections(source):
            return (
                f"The Host has configured no connection for `{source}`, so an agent cannot use "
                f"it. The user can add `[connections.{source}]` to wakeon's settings."
            )
        return None

    def settings(self, source: str, connection: str, *, for_agent: bool) -> Connection:
        """A connection's settings. The one named like its source needs no table."""
        if problem := self.obstacle(source, for_agent=for_agent):
            raise RequestRefused(problem)
        adapter = self.adapter(source)
        owner, settings = self._connections.get(connection, (None, None))
        if owner == source and settings is not None:
            return settings
        is_implied = owner is None and connection == source and (adapter.local or not for_agent)
        if owner == source or is_implied:
            defaults: Connection = parse(adapter.settings, {}, f"connections.{source}")
            return defaults
        given = one_line(connection, 60)
        valid = suggest(given, self.connections(source) or [source])
        raise RequestRefused(f"`connection` cannot be `{given}` for `{source}`. {valid}")

    def _configure(self, name: str, table: Mapping[str, Any]) -> tuple[str, Connection]:
        source, where = str(table.get("source") or name), f"connections.{one_line(name, 60)}"
        try:
            adapter = self.adapter(source)
        except RequestRefused as error:
            raise BadSettings(f"In `{where}`: {error}") from None
        return source, parse(adapter.settings, table, where, BadSettings)


def parse_condition(adapter: type[AnyAdapter], data: Mapping[str, Any]) -> Condition:
    """Find the condition's template, by default its lowest version, and fill it in."""
    name = shown(data.get("type", ""), 100).lower()
    version = data.get("version", 1)
    model = adapter.condition_model(name, version) if isinstance(version, int) else None
    if model is None:
        templates = [template_of(each) for each in adapter.conditions]
        versions = sorted(each for other, each in templates if other == name)
        if not versions:
            problem = f"cannot be `{one_line(name, 60)}`" if name else "is required"
            valid = suggest(name, dict.fromkeys(each for each, _ in templates))
            raise RequestRefused(f"`condition.type` {problem} for `{adapter.source}`. {valid}")
        known = {str(each): each for each in versions}
        given = shown(data.get("version", versions[0]), 20)
        if given not in known:
            valid = suggest(given, known)
            raise RequestRefused(f"`condition.version` cannot be `{given}` for `{name}`. {valid}")
        version = known[given]
        model = adapter.condition_model(name, version)
        assert model is not None
    condition: Condition = parse(model, {**data, "type": name, "version": version}, "condition")
    return condition
