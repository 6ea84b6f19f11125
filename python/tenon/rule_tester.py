"""Tries rules on graphs that are built from their own patterns."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from . import _core
from .config import Config, _settings_json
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


def test_rules(rules: Sequence[Rule | dict[str, Any]]) -> list[RuleFinding]:
    """A finding for each Rule, or dict as in JSON. It is a test, and not a proof."""
    entries = [rule.entry if isinstance(rule, Rule) else rule for rule in rules]
    config = Config(rules=list(rules), passes=[entry.get("name", "") for entry in entries])
    found = _core.test_rules(config, [_settings_json(entry) for entry in entries])
    return [
        RuleFinding(entry["name"], status, instances, json.loads(condition or "null"), text)
        for entry, (status, instances, condition, text) in zip(entries, found, strict=True)
    ]
