"""Which checks must pass: those that a branch's rules or the caller name, or else all."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from wakeon.adapters.github.payloads import Branch, RequiredCheck, Rule

NAMELESS_GATES = frozenset({"workflows", "code_scanning", "required_deployments"})


@dataclass(frozen=True)
class Requirement:
    name: str
    app_id: int | None = None


@dataclass(frozen=True)
class Requirements:
    """What must pass. Under the rule `everything`, no name is known in advance."""

    rule: Literal["protection", "named", "everything"]
    checks: tuple[Requirement, ...] = ()
    uncovered: tuple[str, ...] = ()

    @classmethod
    def named(cls, names: Iterable[str]) -> "Requirements":
        checks = tuple(map(Requirement, dict.fromkeys(names)))
        return cls("named" if checks else "everything", checks)

    @classmethod
    def of_branch(cls, branch: Branch, rules: Iterable[Rule]) -> "Requirements":
        wanted: list[RequiredCheck] = []
        if (classic := branch.required) and classic.enforcement_level != "off":
            described = {check.context for check in classic.checks}
            wanted += classic.checks
            wanted += (RequiredCheck(context=c) for c in classic.contexts if c not in described)
        uncovered = set()
        for rule in rules:
            wanted += rule.checks
            uncovered |= {rule.type} & NAMELESS_GATES
        checks = tuple(dict.fromkeys(map(_requirement, wanted)))
        return cls("protection" if checks else "everything", checks, tuple(sorted(uncovered)))


def _requirement(check: RequiredCheck) -> Requirement:
    app_id = check.app_id or check.integration_id
    return Requirement(check.context, None if app_id == -1 else app_id)
