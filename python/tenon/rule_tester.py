"""Tries rules on graphs that are built from their own patterns."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from . import _core
from .config import Config, _settings_json
from .errors import InvalidArgument
from .rules import Rule


@dataclasses.dataclass(frozen=True)
class RuleFinding:
    """What `test_rules` found of one rule."""

    name: str
    #: "passed", "wrong", or "untested" if no instance could be built.
    status: str
    #: The graphs that the rule rewrote, and on which both sides were compared.
    instances: int
    #: An entry of `where` that excludes each failure that was found, if one is evident.
    condition: dict[str, Any] | None
    #: As the command prints it, with the smallest counter-example.
    text: str


def test_rules(
    rules: Sequence[Rule | dict[str, Any] | str], instances: int = 400, **settings: Any
) -> list[RuleFinding]:
    """Tries up to so many `instances` of each rule. It is a test, and not a proof.

    A rule is a Rule, a dict as in JSON, or the name of a built-in or plugin's pass, which gives a
    finding for each of its rules. The keywords are a Config's, such as `target` and `plugins`.
    """
    if instances < 1:
        raise InvalidArgument(f"a test needs at least one instance, not {instances}")
    entries = [rule.entry if isinstance(rule, Rule) else rule for rule in rules]
    config = Config(
        rules=[rule for rule in rules if not isinstance(rule, str)],
        passes=[entry.get("name", "") for entry in entries if not isinstance(entry, str)],
        **settings,
    )
    found = _core.test_rules(config, _settings_json({"rules": entries}), instances)
    return [
        RuleFinding(name, status, count, json.loads(condition or "null"), text)
        for name, status, count, condition, text in found
    ]
