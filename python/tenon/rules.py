"""Rules written as plain functions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ._tracing import LIST, Operators, PatternTrace, ReplacementTrace, Term
from .errors import InvalidArgument, NotFound

Function = Callable[..., Any]
# By their names in the rule's text: a list of values for a value, and "@name" for an attribute.
Bindings = dict[str, Any]


def _name(function: Function) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


class Rule:
    """A pattern, its conditions and its replacement. It defines a pass, as a rule in JSON does.

    def pattern(op, x): return op.Neg(op.Neg(x))
    def replacement(op, x): return x
    tenon.rewrite(model, [tenon.Rule(pattern, replacement)])

    The pattern is called once, with stand-ins. The conditions and the replacement are called for
    each match, with those of the pattern's names that they have as parameters. `name` is by default
    the pattern's, and `keys` are those of a rule in JSON, such as `scope`, `shared` and `where`.
    """

    def __init__(
        self,
        pattern: Function,
        replacement: Function,
        condition: Function | Sequence[Function] = (),
        *,
        name: str | None = None,
        **keys: Any,
    ) -> None:
        self.name = name or _name(pattern)
        if taken := sorted(keys.keys() & {"match", "replace", "compute", "optional"}):
            raise InvalidArgument(f"rule '{self.name}': its functions stand for '{taken[0]}'")
        parameters = list(inspect.signature(pattern).parameters.values())[1:]
        trace = PatternTrace()
        returned = pattern(
            Operators(trace), **{p.name: Term(p.name, is_parameter=True) for p in parameters}
        )
        # From what the functions call each thing to what the text does.
        self._names = {name.removesuffix(LIST): name for name in trace.made if name[0] != "%"}
        for parameter in parameters:
            self._names[parameter.name] = self._role(parameter.name, trace)
        inputs = [self._names[p.name] for p in parameters if p.name not in trace.attributes]

        conditions = [condition] if callable(condition) else condition
        self._conditions = [(c, self._wanted(c, skip=0)) for c in conditions]
        self._replacement = replacement
        self._replacement_wants = self._wanted(
            replacement, skip=1, rest=[p.name for p in parameters]
        )
        self._readable = [
            self._names[name] for name in self._replacement_wants if self._names[name] in trace.read
        ]
        #: The rule as JSON has it, less what the other functions do.
        self.entry: dict[str, Any] = {
            "name": self.name,
            "purpose": inspect.getdoc(pattern) or "A rule in Python.",
            **keys,
            "match": trace.text(inputs, returned),
            "optional": [p.name for p in parameters if p.default is None and p.name in inputs],
            "shared": [*keys.get("shared", ()), *self._readable],
        }

    def __repr__(self) -> str:
        return f"<Rule '{self.name}': {self.entry['match']}>"

    def _role(self, parameter: str, trace: PatternTrace) -> str:
        roles = [name for name in (parameter, parameter + LIST) if name in trace.read]
        if parameter in trace.attributes:
            roles.append("@" + parameter)
        if len(roles) != 1:
            raise InvalidArgument(
                f"rule '{self.name}': the pattern must use '{parameter}' in one way: as a value, "
                "as a list or as an attribute"
            )
        return roles[0]

    def _wanted(self, function: Function, skip: int, rest: Sequence[str] = ()) -> list[str]:
        """The names that it takes. With `**`, those also include `rest`, or else all."""
        wanted: list[str] = []
        for parameter in list(inspect.signature(function).parameters.values())[skip:]:
            if parameter.kind is parameter.VAR_KEYWORD:
                wanted += rest or self._names
            elif parameter.name in self._names:
                wanted.append(parameter.name)
            elif parameter.default is parameter.empty:
                raise NotFound(
                    f"rule '{self.name}': {_name(function)} takes '{parameter.name}', which the "
                    "pattern does not bind",
                    f"It binds {', '.join(self._names)}.",
                )
        return wanted

    def _arguments(self, wanted: list[str], bindings: Bindings) -> dict[str, Any]:
        def argument(name: str) -> Any:
            bound = bindings.get(name, [])
            return bound if name[0] == "@" or name.endswith(LIST) else next(iter(bound), None)

        return {name: argument(self._names[name]) for name in wanted}

    def _check(self, condition: Function, wanted: list[str], bindings: Bindings) -> str | None:
        arguments = self._arguments(wanted, bindings)
        if condition(**arguments):
            return None
        shown = ", ".join(f"{name} is {value!r}" for name, value in arguments.items())
        return f"it is false where {shown}" if shown else "it is false"

    def _build(self, bindings: Bindings) -> tuple[str, dict[str, Any], dict[str, Any]]:
        trace = ReplacementTrace({value for name in self._readable for value in bindings[name]})
        arguments = self._arguments(self._replacement_wants, bindings)
        returned = self._replacement(Operators(trace), **arguments)
        return trace.text(trace.operands, returned), trace.operands, trace.tensors

    def _checks(self) -> list[tuple[str, Callable[[Bindings], str | None]]]:
        return [
            (_name(condition), functools.partial(self._check, condition, wanted))
            for condition, wanted in self._conditions
        ]
