"""Optimizes, runs and explains neural-network models.

small = tenon.optimize("model.onnx")
outputs = tenon.create_predictor(small).run({"x": array})
"""

from ._core import (
    Fallback,
    Graph,
    LayerRecord,
    Node,
    OutputAgreement,
    PassBuilder,
    PassRecord,
    Port,
    Predictor,
    Remark,
    Report,
    Rewriter,
    Value,
    Verdict,
    Verified,
)
from ._core import version as __version__
from .config import Config
from .errors import (
    AlreadyExists,
    Error,
    ExecutionTimeout,
    External,
    Fatal,
    InvalidArgument,
    NotFound,
    OutOfRange,
    OutputsChanged,
    PermissionDenied,
    PreconditionNotMet,
    ResourceExhausted,
    Unavailable,
    Unimplemented,
)
from .jobs import (
    OptimizedModel,
    check,
    create_predictor,
    explain,
    load,
    optimize,
    partition,
    rewrite,
    run_passes,
)
from .rule_tester import RuleFinding, test_rules
from .rules import Rule
from .surgery import Editor, edit, join

__all__ = [
    "AlreadyExists",
    "Config",
    "Editor",
    "Error",
    "ExecutionTimeout",
    "External",
    "Fallback",
    "Fatal",
    "Graph",
    "InvalidArgument",
    "LayerRecord",
    "Node",
    "NotFound",
    "OptimizedModel",
    "OutOfRange",
    "OutputAgreement",
    "OutputsChanged",
    "PassBuilder",
    "PassRecord",
    "PermissionDenied",
    "Port",
    "PreconditionNotMet",
    "Predictor",
    "Remark",
    "Report",
    "ResourceExhausted",
    "Rewriter",
    "Rule",
    "RuleFinding",
    "Unavailable",
    "Unimplemented",
    "Value",
    "Verdict",
    "Verified",
    "__version__",
    "check",
    "create_predictor",
    "edit",
    "explain",
    "join",
    "load",
    "optimize",
    "partition",
    "rewrite",
    "run_passes",
    "test_rules",
]
