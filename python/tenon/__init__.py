"""Optimizes, runs and explains neural-network models.

small = tenon.optimize("model.onnx")
outputs = tenon.create_predictor(small).run({"x": array})
"""

from ._core import (
    Fallback,
    Graph,
    Node,
    PassBuilder,
    PassRecord,
    Predictor,
    Remark,
    Report,
    Rewriter,
    Value,
    Verdict,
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
    run_passes,
)

__all__ = [
    "AlreadyExists",
    "Config",
    "Error",
    "ExecutionTimeout",
    "External",
    "Fallback",
    "Fatal",
    "Graph",
    "InvalidArgument",
    "Node",
    "NotFound",
    "OptimizedModel",
    "OutOfRange",
    "PassBuilder",
    "PassRecord",
    "PermissionDenied",
    "PreconditionNotMet",
    "Predictor",
    "Remark",
    "Report",
    "ResourceExhausted",
    "Rewriter",
    "Unavailable",
    "Unimplemented",
    "Value",
    "Verdict",
    "__version__",
    "check",
    "create_predictor",
    "explain",
    "load",
    "optimize",
    "partition",
    "run_passes",
]
