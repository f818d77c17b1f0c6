"""Write docs/sources.md from the installed adapters: `make reference`."""

import json
from pathlib import Path

from wakeon.adapters.catalog import Catalog
from wakeon.sources import describe_sources

PAGE = Path(__file__).parents[1] / "docs" / "sources.md"
INTRODUCTION = """\
# Sources and conditions

<!-- Generated from the adapters by `make reference`. -->

The tool, the daemon, `wakeon wait` and the library all take one shape of request. Only `source`,
`resource` and `condition.type` are required. A condition's parameters sit beside its `type`, and
`connection` defaults to the source's name.

```json
{"source": "shell_run", "resource": {"taskRef": "task-123"},
 "condition": {"type": "terminal", "version": 1},
 "timeoutSeconds": 3600, "reason": "tests for the parser fix"}
```

Required fields are in bold. Each heading links to the source's own page, with its rules.
"""


def parameters(fields):
    def one(field):
        name = f"**`{field.name}`**" if field.required else f"`{field.name}`"
        facts = [field.description.rstrip(".")]
        facts += [" or ".join(f"`{each}`" for each in field.json_schema.get("enum", ()))]
        if field.default not in (None, [], "") and field.default is not False:
            facts += [f"default `{json.dumps(field.default)}`"]
        about = "; ".join(filter(None, facts))
        return f"{name} ({about})" if about else name

    return ", ".join(map(one, fields)).replace("|", r"\|")


def page():
    parts = [INTRODUCTION]
    for source in describe_sources(Catalog({})):
        rows = [
            f"| `{c.type}` | {c.summary} | {parameters(c.parameters)} |" for c in source.conditions
        ]
        parts += [
            f"## [`{source.source}`](sources/{source.source}.md)\n",
            f"{source.summary} Resource: {parameters(source.resource)}.\n",
            "\n".join(["| Condition | Meaning | Parameters |", "|---|---|---|", *rows, ""]),
            f"```json\n{json.dumps(source.example)}\n```\n",
        ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
