"""Describe the installed sources, for the tool's schema, `wakeon sources` and the docs."""

import inspect
from typing import Any

from pydantic import BaseModel

from wakeon.adapters.catalog import Catalog
from wakeon.adapters.contract import AnyAdapter, template_of
from wakeon.messages.base import Model

GROUP_RULES = {
    "all_satisfied": "Every member is satisfied. Ends early once one cannot be.",
    "all_settled": "Every member has reached some end.",
    "first": "The first member to end decides.",
}
# What a model needs to fill a field in. Bounds are left to the refusal, which names them.
_KEPT = ("type", "enum", "items", "anyOf", "properties", "required")


class Parameter(Model):
    name: str
    required: bool
    description: str
    default: Any
    json_schema: dict[str, Any]


class ConditionInfo(Model):
    type: str
    version: int
    summary: str
    parameters: tuple[Parameter, ...]


class SourceInfo(Model):
    source: str
    summary: str
    resource: tuple[Parameter, ...]
    conditions: tuple[ConditionInfo, ...]
    connections: tuple[str, ...]
    example: dict[str, Any]
    # Why a person, and why an agent, cannot use it as things stand.
    obstacle: str | None = None
    agent_obstacle: str | None = None


def describe_sources(catalog: Catalog) -> list[SourceInfo]:
    return [*(_describe(catalog, adapter) for adapter in catalog.loadable()), _group()]


def _describe(catalog: Catalog, adapter: type[AnyAdapter]) -> SourceInfo:
    return SourceInfo(
        source=adapter.source,
        summary=_summary(adapter),
        resource=_parameters(adapter.resource),
        conditions=tuple(
            ConditionInfo(
                type=template_of(each)[0],
                version=template_of(each)[1],
                summary=_summary(each),
                parameters=_parameters(each, skip=("type", "version")),
            )
            for each in adapter.conditions
        ),
        connections=tuple(catalog.connections(adapter.source)),
        example={"source": adapter.source, **adapter.example},
        obstacle=catalog.obstacle(adapter.source, for_agent=False),
        agent_obstacle=catalog.obstacle(adapter.source, for_agent=True),
    )


def _group() -> SourceInfo:
    members = [
        {"source": "signal", "resource": {"name": name}, "condition": {"type": "received"}}
        for name in ("approved", "rejected")
    ]
    of = Parameter(
        name="of",
        required=True,
        description="Requests like this one, from any other sources.",
        default=None,
        json_schema={"type": "array", "items": {"type": "object"}},
    )
    return SourceInfo(
        source="group",
        summary="Several waits with one wake.",
        resource=(of,),
        conditions=tuple(
            ConditionInfo(type=rule, version=1, summary=summary, parameters=())
            for rule, summary in GROUP_RULES.items()
        ),
        connections=(),
        example={"source": "group", "resource": {"of": members}, "condition": {"type": "first"}},
    )


def _summary(described: type) -> str:
    return inspect.cleandoc(described.__doc__ or "").partition("\n")[0]


def _parameters(model: type[BaseModel], skip: tuple[str, ...] = ()) -> tuple[Parameter, ...]:
    schema = model.model_json_schema()
    return tuple(
        Parameter(
            name=name,
            required=name in schema.get("required", ()),
            description=field.get("description", ""),
            default=field.get("default"),
            json_schema=_compact(field, schema.get("$defs", {})),
        )
        for name, field in schema["properties"].items()
        if name not in skip
    )


def _compact(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Inline references and drop null alternatives, which some model vendors reject."""
    if "$ref" in schema:
        return _compact(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    compact = {name: schema[name] for name in _KEPT if name in schema}
    if "const" in schema:
        compact["enum"] = [schema["const"]]
    if "items" in compact:
        compact["items"] = _compact(compact["items"], definitions)
    if "properties" in compact:
        fields = compact["properties"].items()
        compact["properties"] = {name: _compact(each, definitions) for name, each in fields}
    if "anyOf" in compact:
        options = [_compact(each, definitions) for each in compact["anyOf"]]
        return any_of([each for each in options if each.get("type") != "null"])
    return compact


def any_of(schemas: list[dict[str, Any]]) -> dict[str, Any]:
    options = [option for schema in schemas for option in schema.get("anyOf", [schema])]
    distinct = [each for index, each in enumerate(options) if each not in options[:index]]
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
