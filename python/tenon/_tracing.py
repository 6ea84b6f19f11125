"""Turns a rule's pattern or replacement, which are functions, into ONNX's text syntax."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from ._core import Value
from .errors import InvalidArgument

LIST = "..."
# Among their operands a list is a run. Any other standard operator is repeated for each value.
_VARIADIC = {"Concat", "Einsum", "Max", "Mean", "Min", "SequenceConstruct", "Sum"}


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _names(names: Collection[str]) -> str:
    return ", ".join(map(_quoted, names))


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, int | float):
        return repr(int(value) if isinstance(value, int) else float(value))
    if isinstance(value, list | tuple):
        items = [item.item() if hasattr(item, "item") else item for item in value]
        if any(isinstance(item, float) for item in items):
            items = [float(item) for item in items]
        return f"[{', '.join(map(_literal, items))}]"
    raise InvalidArgument(f"an attribute cannot be {type(value).__name__}")


def _numbers(value: Any) -> Any:
    import numpy as np

    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        raise InvalidArgument(f"an operand is a value, a number or an array, not {value!r}")
    return array


class Term:
    """Stands for a value of a pattern, or for one that a replacement makes."""

    def __init__(self, name: str, *, is_parameter: bool = False) -> None:
        self.name = name
        self._is_parameter = is_parameter

    def __iter__(self) -> Iterator[Term]:
        """A list has no length yet, so one term stands for all its values."""
        if self.name.endswith(LIST):
            return iter([self])
        if self._is_parameter:
            return iter([Term(self.name + LIST)])
        raise InvalidArgument(
            "a node's result cannot be unpacked", "Say how many it has, as in `_outputs=2`."
        )

    def __repr__(self) -> str:
        return f"<Term {self.name}>"


class Operators:
    """The `op` of a rule's functions: `op.LeakyRelu(x, alpha=0.1)` is a node."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if op.startswith("_"):
            raise AttributeError(op)
        return functools.partial(self._trace.add_node, op)


class Trace(abc.ABC):
    """The nodes that one call of a function asks for."""

    def __init__(self) -> None:
        # The names that are read, in order.
        self.read: dict[str, None] = {}
        self.made: list[str] = []
        self._nodes: list[str] = []

    def add_node(
        self,
        op: str,
        /,
        *operands: Any,
        _outputs: int | str | Sequence[str] = 1,
        _domain: str = "",
        _name: str = "",
        **attributes: Any,
    ) -> Term | tuple[Term, ...]:
        inputs = [self.name_of(operand) for operand in operands]
        if isinstance(_outputs, int):
            outputs = [f"%{len(self.made) + index}" for index in range(_outputs)]
        else:
            outputs = [_outputs] if isinstance(_outputs, str) else list(_outputs)
        if not _domain and op not in _VARIADIC and any(name.endswith(LIST) for name in inputs):
            outputs = [name.removesuffix(LIST) + LIST for name in outputs]
        written = [
            self._attribute(key, value) for key, value in attributes.items() if value is not None
        ]
        self._write(f"{_domain}.{op}" if _domain else op, inputs, outputs, written, _name)
        terms = tuple(map(Term, outputs))
        return terms[0] if len(terms) == 1 else terms

    def name_of(self, operand: Any) -> str:
        if operand is None:
            return ""
        return operand.name if isinstance(operand, Term) else self._given(operand)

    def text(self, inputs: Collection[str], returned: Any) -> str:
        results = returned if isinstance(returned, tuple | list) else [returned]
        outputs = [self.name_of(result) for result in results]
        if "" in outputs:
            raise InvalidArgument("a rule's pattern and replacement must return values, not None")
        return f"({_names(inputs)}) => ({_names(outputs)}) {{ {' '.join(self._nodes)} }}"

    def _write(
        self, op: str, inputs: list[str], outputs: list[str], attributes: list[str], name: str = ""
    ) -> None:
        self.read.update(dict.fromkeys(inputs))
        self.made += outputs
        label = name and f"[{_quoted(name)}] "
        listed = f"<{', '.join(attributes)}>" if attributes else ""
        self._nodes.append(f"{label}{_names(outputs)} = {op}{listed}({_names(inputs)})")

    def _attribute(self, key: str, value: Any) -> str:
        if isinstance(value, Term) or (hasattr(value, "ndim") and key == "value"):
            return self._special_attribute(key, value)
        plain = value.tolist() if hasattr(value, "tolist") else value
        return f"{key}: ints = []" if plain in ([], ()) else f"{key} = {_literal(plain)}"

    @abc.abstractmethod
    def _given(self, operand: Any) -> str:
        """The name for an operand that is no term."""

    @abc.abstractmethod
    def _special_attribute(self, key: str, value: Any) -> str:
        """The text for an attribute that is a term or a tensor."""


class PatternTrace(Trace):
    def __init__(self) -> None:
        super().__init__()
        # The parameters that stand for attributes.
        self.attributes: set[str] = set()

    def _given(self, operand: Any) -> str:
        name = f"%{len(self.made)}"
        array = _numbers(operand)
        array = array.astype("float64" if array.dtype.kind == "f" else "int64")
        self._write("Constant", [], [name], [self._special_attribute("value", array)])
        return name

    def _special_attribute(self, key: str, value: Any) -> str:
        if isinstance(value, Term):
            self.attributes.add(value.name)
            # A reference must have a type, of which a rule takes no notice.
            return f"{key}: int = @{value.name}"
        dtype = {"float32": "float", "float64": "double"}.get(value.dtype.name, value.dtype.name)
        shape = list(value.shape) if value.ndim else ""
        return f"{key} = {dtype}{shape} {{{_literal(value.ravel().tolist())[1:-1]}}}"


class ReplacementTrace(Trace):
    def __init__(self, readable: Collection[Value]) -> None:
        super().__init__()
        self.operands: dict[str, Any] = {}
        self.tensors: dict[str, Any] = {}
        self._readable = readable

    def name_of(self, operand: Any) -> str:
        if isinstance(operand, Term) and operand.name not in self.made:
            raise InvalidArgument(f"{operand!r} was not made by this call of the replacement")
        return super().name_of(operand)

    def text(self, inputs: Collection[str], returned: Any) -> str:
        results = returned if isinstance(returned, tuple | list) else [returned]
        # A number that no node reads has no type to take.
        typed = [_numbers([r])[0] if type(r) in (int, float) else r for r in results]
        return super().text(inputs, typed)

    def _given(self, operand: Any) -> str:
        if isinstance(operand, Value):
            if operand not in self._readable and operand.constant is None:
                raise InvalidArgument(
                    f"the replacement cannot read {operand!r}",
                    "It reads constants, and those of its parameters that the pattern reads.",
                )
        elif type(operand) not in (int, float):
            array = _numbers(operand)
            is_untyped = isinstance(operand, list | tuple) and array.dtype.kind == "f"
            operand = array.astype("float32") if is_untyped else array
        name = f"${len(self.operands)}"
        self.operands[name] = operand
        return name

    def _special_attribute(self, key: str, value: Any) -> str:
        if isinstance(value, Term):
            raise InvalidArgument(f"the attribute '{key}' cannot be a node's result")
        name = f"tensor{len(self.tensors)}"
        self.tensors[name] = value
        return f"{key}: tensor = @{name}"
