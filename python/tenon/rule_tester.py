"""Tries rules on graphs that are built from their own patterns."""

from __future__ import annotations

import dataclasses
import inspect
import json
import math
from collections.abc import Iterator, Sequence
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


def _numbers_in(thing: object) -> Iterator[float]:
    """Those that a function spells out or refers to. The search cannot read it, but tries these."""
    if inspect.isfunction(thing):
        outer = inspect.getclosurevars(thing)
        values = [*outer.nonlocals.values(), *outer.globals.values(), thing.__defaults__]
        yield from _numbers_in([thing.__code__, *(v for v in values if not callable(v))])
    elif inspect.iscode(thing):
        yield from _numbers_in(thing.co_consts)
    elif isinstance(thing, list | tuple | frozenset):
        for item in thing:
            yield from _numbers_in(item)
    elif isinstance(thing, int | float) and math.isfinite(thing):
        yield float(thing)


def _entry(rule: Rule) -> dict[str, Any]:
    functions = [rule._replacement, *(condition for condition, _ in rule._conditions)]
    return {**rule.entry, "numbers": list(_numbers_in(functions))}


def test_rules(
    rules: Sequence[Rule | dict[str, Any] | str], instances: int = 400, **settings: Any
) -> list[RuleFinding]:
    """Tries up to so many `instances` of each rule. It is a test, and not a proof.

    A rule is a Rule, a dict as in JSON, or the name of a built-in or plugin's pass, which gives a
    finding for each of its rules. The keywords are a Config's, such as `target` and `plugins`.
    """
    if instances < 1:
        raise InvalidArgument(f"a test needs at least one instance, not {instances}")
    entries = [_entry(rule) if isinstance(rule, Rule) else rule for rule in rules]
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
