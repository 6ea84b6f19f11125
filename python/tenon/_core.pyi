from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

import numpy.typing


version: str = '0.3.0'

class Port:
    """An input or output, as the model's callers see it."""

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> str:
        """'tensor', 'sequence', 'optional' or 'other'."""

    @property
    def dtype(self) -> str: ...

    @property
    def shape(self) -> list[int | str | None] | None:
        """Each size is a number, a name, or None if it is open and has no name."""

    @property
    def has_default(self) -> bool:
        """Whether the caller may leave it out."""

    def __repr__(self) -> str: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def __setstate__(self, arg: tuple[Any, ...], /) -> None: ...

class Value:
    """A node's result, a graph's input, or a constant."""

    def __eq__(self, other: object | None) -> bool: ...

    def __hash__(self) -> int: ...

    @property
    def name(self) -> str: ...

    @property
    def dtype(self) -> str: ...

    @property
    def shape(self) -> list[int | str | None] | None:
        """Each size is a number, an expression, or None if unknown."""

    @property
    def constant(self) -> numpy.typing.NDArray[Any] | None: ...

    @property
    def producer(self) -> Node | None: ...

    @property
    def is_output(self) -> bool: ...

    def __repr__(self) -> str: ...

    @property
    def users(self) -> list[Node]: ...

class Node:
    """One operator, in its newest ONNX form."""

    def __eq__(self, other: object | None) -> bool: ...

    def __hash__(self) -> int: ...

    @property
    def op(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def graph(self) -> Graph: ...

    @property
    def erased(self) -> bool: ...

    def __repr__(self) -> str: ...

    @property
    def inputs(self) -> list[Value | None]:
        """None stands for an operand that is left out."""

    @property
    def outputs(self) -> list[Value]: ...

    @property
    def attributes(self) -> dict[str, object]:
        """With the operator's defaults."""

    @property
    def bodies(self) -> dict[str, Graph]:
        """Its nested graphs, such as 'then_branch' or 'body'."""

class Graph:
    """
    A model's graph, or a nested one. A notebook shows the model as a picture.
    """

    def __eq__(self, other: object | None) -> bool: ...

    def __hash__(self) -> int: ...

    @property
    def nodes(self) -> list[Node]:
        """Those that there are now, in order, nested ones too."""

    @property
    def inputs(self) -> dict[str, Value]: ...

    @property
    def outputs(self) -> dict[str, Value]: ...

    @property
    def values(self) -> dict[str, Value]:
        """
        Its inputs, its own nodes' results, and the constants that are read in it, by name.
        """

    @property
    def input_ports(self) -> list[Port]: ...

    @property
    def output_ports(self) -> list[Port]: ...

    @property
    def parent(self) -> Node | None:
        """The node that holds a nested graph."""

    def to_dot(self, fold: bool = False) -> str:
        """
        With `fold`, a large graph shows only the first of a run of like layers.
        """

    def to_svg(self, fold: bool = False) -> str: ...

    def _repr_svg_(self) -> str | None: ...

    def __str__(self) -> str: ...

    def __repr__(self) -> str: ...

class PassBuilder:
    """The two lists of a job, with Paddle's methods."""

    def set_passes(self, passes: Sequence[str]) -> None: ...

    def append_pass(self, name: str) -> None: ...

    def insert_pass(self, index: int, name: str) -> None: ...

    @overload
    def delete_pass(self, name: str) -> None: ...

    @overload
    def delete_pass(self, index: int) -> None: ...

    def get_pass_index(self, name: str) -> int | None:
        """None if it is not listed."""

    def clear_passes(self) -> None: ...

    def turn_on_debug(self) -> None: ...

    def debug_string(self) -> str: ...

    def __repr__(self) -> str: ...

    def all_passes(self) -> list[str]: ...

    def get_all_deleted_passes(self) -> set[str]: ...

    def append_analysis_pass(self, name: str) -> None: ...

    def analysis_passes(self) -> list[str]: ...

    def set_option(self, name: str, option: str, value: bool | int | float | str | Sequence[str]) -> None: ...

class Config:
    def __init__(self) -> None: ...

    def _set_path(self, arg: str, /) -> None: ...

    def _set_bytes(self, arg: bytes, /) -> None: ...

    def _add_verification_inputs(self, arg: Mapping[str, object], /) -> None: ...

    def _set_log(self, arg0: Callable[[bool, bytes], None], arg1: bool, /) -> None: ...

    def _set_calibration(self, count: int, read: Callable[[int], Mapping[str, numpy.typing.NDArray[Any]]] | None) -> None: ...

    def _load_pipeline(self, arg: str, /) -> None: ...

    def _apply(self, arg: str, /) -> None: ...

    def pass_builder(self) -> PassBuilder: ...

    def pipeline_json(self) -> str:
        """The job as a pipeline file."""

    @property
    def target(self) -> str:
        """Empty until it is set. The builder's edits carry over to its list."""

    @target.setter
    def target(self, arg: str, /) -> None: ...

    def add_pass(self, name: str, function: Callable[[Graph, Rewriter], None], purpose: str = '') -> None:
        """
        Defines a pass that calls `function(graph, rewriter)`. It runs where the list names it.
        """

    def _assign(self, arg: Config, /) -> None: ...

    def _state(self, folder: str) -> dict[str, Any]: ...

    def _restore(self, state: dict[str, Any]) -> None: ...

def add_rules(config: Config, rules: Sequence[tuple[str, Sequence[tuple[str, Callable[[dict[str, Any]], str | None]]], Callable[[dict[str, Any]], tuple[str, dict[str, Any], dict[str, Any]]]]]) -> None: ...

def test_rules(config: Config, json: str, instances: int) -> list[tuple[str, str, int, str, str]]: ...

class Remark:
    """A rewrite that was made, or a near miss."""

    @property
    def pass_name(self) -> str: ...

    @property
    def node(self) -> str: ...

    @property
    def op(self) -> str: ...

    @property
    def applied(self) -> bool: ...

    @property
    def condition(self) -> str: ...

    @property
    def detail(self) -> str: ...

    def __repr__(self) -> str: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def __setstate__(self, arg: tuple[Any, ...], /) -> None: ...

class LayerRecord:
    """What became of a layer under `precision`."""

    @property
    def node(self) -> str: ...

    @property
    def op(self) -> str: ...

    @property
    def precision(self) -> str: ...

    @property
    def error(self) -> float | None:
        """What it alone adds to the worst output; None without `max_error`."""

    @property
    def error_is_shared(self) -> bool: ...

    @property
    def reason(self) -> str:
        """Why it stayed in float32."""

    def __repr__(self) -> str: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def __setstate__(self, arg: tuple[Any, ...], /) -> None: ...

class PassRecord:
    """One run of one pass."""

    @property
    def name(self) -> str: ...

    @property
    def rewrites(self) -> int: ...

    @property
    def ms(self) -> float: ...

    def __repr__(self) -> str: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def __setstate__(self, arg: tuple[Any, ...], /) -> None: ...

class OutputAgreement:
    """How near an output is to the source's."""

    @property
    def name(self) -> str: ...

    @property
    def max_error(self) -> float: ...

    @property
    def relative_error(self) -> float: ...

    @property
    def cosine(self) -> float: ...

    @property
    def top_class(self) -> float | None: ...

    def __repr__(self) -> str: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def __setstate__(self, arg: tuple[Any, ...], /) -> None: ...

class Verified:
    """What verifying a job found."""

    @property
    def judge(self) -> str: ...

    @property
    def result_run_by(self) -> str: ...

    @property
    def why(self) -> str: ...

    @property
    def tolerance(self) -> str: ...

    @property
    def inputs(self) -> list[str]: ...

    @property
    def outputs(self) -> list[OutputAgreement]: ...

    @property
    def not_compared(self) -> list[str]: ...

    @property
    def max_error(self) -> float: ...

    def __repr__(self) -> str: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def __setstate__(self, arg: tuple[Any, ...], /) -> None: ...

class Report:
    """What the passes did."""

    @property
    def nodes_before(self) -> int: ...

    @property
    def nodes_after(self) -> int: ...

    @property
    def layers(self) -> list[LayerRecord]: ...

    @property
    def output_errors(self) -> dict[str, float]:
        """On the calibration data; empty without `max_error`."""

    @property
    def passes(self) -> list[PassRecord]: ...

    def __repr__(self) -> str: ...

    @property
    def verified(self) -> Verified | None: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def __setstate__(self, arg: tuple[Any, ...], /) -> None: ...

class Verdict:
    """Whether a target takes a node."""

    @property
    def name(self) -> str: ...

    @property
    def op(self) -> str: ...

    @property
    def verdict(self) -> str:
        """'supported', 'conditional' or 'unsupported'."""

    @property
    def reason(self) -> str: ...

    @property
    def mends(self) -> list[str]:
        """The passes that may legalise it."""

    def __repr__(self) -> str: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def __setstate__(self, arg: tuple[Any, ...], /) -> None: ...

class OptimizedModel:
    def save(self, arg: str, /) -> None: ...

    def to_bytes(self) -> bytes: ...

    @property
    def report(self) -> Report: ...

    @property
    def graph(self) -> Graph: ...

class PartitionedModel:
    def save(self, arg: str, /) -> None: ...

    def manifest(self) -> str: ...

def load(arg: Config, /) -> Graph: ...

def optimize(arg: Config, /) -> OptimizedModel: ...

def explain(arg: Config, /) -> list[Remark]: ...

def info(arg: Config, /) -> tuple[str, str]: ...

def check(arg: Config, /) -> list[Verdict]: ...

def partition(arg: Config, /) -> PartitionedModel: ...

class Reduced:
    """The smallest failing model that `reduce` found."""

    @property
    def nodes_before(self) -> int: ...

    @property
    def nodes(self) -> int: ...

    @property
    def bytes(self) -> int: ...

    @property
    def runs(self) -> int: ...

    @property
    def operators(self) -> dict[str, int]: ...

    @property
    def failure(self) -> str: ...

    @property
    def kept_weights(self) -> list[str]:
        """Those that were to be replaced, but that the failure needs."""

    def __repr__(self) -> str: ...

def reduce(config: Config, check: str | Callable[[str], str | None], output: str, pattern: str, seconds: int, replace_weights: bool, inputs: Mapping[str, object] | None) -> Reduced: ...

class Rewriter:
    """
    The one way to change a graph. An edit that fails changes nothing. `build` is a function that makes the new values.
    """

    def __init__(self, config: Config) -> None: ...

    def _graph(self) -> Graph: ...

    def _snapshot(self) -> OptimizedModel: ...

    def require(self, node: Node, condition: str, holds: bool, detail: str = '') -> bool:
        """
        Returns `holds`. If it is false, `explain` gives that as why the pass missed the node.
        """

    def __repr__(self) -> str: ...

    def emit(self, op: str, inputs: Sequence[Any], **attributes) -> Value:
        """
        Inside `build`: adds a node of any domain, and returns its result. An operand is a Value, None, or the contents of a constant.
        """

    def emit_node(self, op: str, inputs: Sequence[Any], outputs: int, **attributes) -> Node:
        """The same, for a node with several results."""

    def constant(self, array: numpy.typing.NDArray[Any], name: str | None = None) -> Value:
        """Inside `build`: adds a constant."""

    def declare(self, value: Value, dtype: numpy.typing.DTypeLike, shape: Sequence[int | str | None] | None = None) -> Value:
        """
        Says what an operator that tenon does not know gives, and returns the value.
        """

    def inline(self, graph: Graph, inputs: dict[str, Value]) -> dict[str, Value]:
        """Inside `build`: adds another model's nodes, and returns its outputs."""

    def import_domain(self, domain: str, version: int) -> None:
        """Sets the version of a new domain, which is otherwise 1."""

    def replace(self, node: Node, build: Any) -> bool:
        """
        One rewrite: what `build` returns takes the place of the node's results, and what is left unused is erased.
        """

    def replace_uses(self, value: Value, build: Value | Callable[[], Value]) -> None:
        """
        Its readers get another value, which may be made from it and may have another type.
        """

    def set_operand(self, node: Node, index: int, build: Value | Callable[[], Value]) -> None:
        """The same for one operand of one node."""

    def set_attributes(self, node: Node, **attributes) -> Node:
        """Returns the node that takes its place and its names."""

    def set_constant(self, value: Value, array: numpy.typing.NDArray[Any]) -> Value:
        """
        Changes a weight for all its readers. Returns the value that now has its name.
        """

    def add_input(self, name: str, dtype: numpy.typing.DTypeLike, shape: Sequence[int | str | None]) -> Value:
        """A size is a number, a name or None."""

    def remove_input(self, name: str, constant: Any | None = None) -> None:
        """Its readers, if it has any, get `constant` or else its default."""

    def add_output(self, build: Value | Callable[[], Value], name: str | None = None) -> None:
        """By default it has the value's name."""

    def remove_output(self, name: str) -> None:
        """What only served it is erased."""

    def set_outputs(self, build: Any) -> None:
        """Takes a dict of Values by name, or a function that returns one."""

    def preprocess(self, name: str, build: Callable[[Value], Value], dtype: numpy.typing.DTypeLike | None = None, shape: Sequence[int | str | None] | None = None) -> None:
        """
        The input gets this type, and its readers get what `build` makes of it.
        """

    def postprocess(self, name: str, build: Callable[[Value], Value]) -> None:
        """The output becomes what `build` makes of it."""

    def declare_output(self, name: str, shape: Sequence[int | str | None]) -> None:
        """Names an output's sizes, or gives a shape that cannot be inferred."""

    def retype(self, name: str, dtype: numpy.typing.DTypeLike) -> None:
        """Changes an input's or output's element type, with a Cast."""

    def rename(self, old: str, name: str) -> None:
        """Renames an input or output."""

class Fallback:
    """A node that the target's own backend refused."""

    @property
    def node(self) -> str: ...

    @property
    def op(self) -> str: ...

    @property
    def backend(self) -> str: ...

    @property
    def reason(self) -> str: ...

    def __repr__(self) -> str: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def __setstate__(self, arg: tuple[Any, ...], /) -> None: ...

class Predictor:
    """Runs one model. Threads that share one take turns."""

    def run(self, inputs: Mapping[str, object]) -> dict[str, numpy.typing.NDArray[Any]]:
        """Returns every output. Sizes may change from run to run."""

    def _run_in_order(self, arg: list[Any], /) -> list[Any]: ...

    def clone(self) -> Predictor:
        """For another thread. It shares the weights."""

    def __copy__(self) -> Predictor: ...

    def __deepcopy__(self, arg: object, /) -> Predictor: ...

    def __reduce__(self) -> tuple[Any, ...]: ...

    def get_input_names(self) -> list[str]: ...

    def get_output_names(self) -> list[str]: ...

    @property
    def input_ports(self) -> list[Port]: ...

    @property
    def output_ports(self) -> list[Port]: ...

    def __repr__(self) -> str: ...

    @property
    def report(self) -> Report: ...

    @property
    def fallbacks(self) -> list[Fallback]: ...

def create_predictor(arg0: Config, arg1: object, /) -> Predictor: ...
