"""Optimizes, runs and explains neural-network models.

small = tenon.optimize("model.onnx")
outputs = tenon.create_predictor(small).run({"x": array})
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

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
    Reduced,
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
    ModelInfo,
    OptimizedModel,
    check,
    create_predictor,
    explain,
    info,
    load,
    optimize,
    partition,
    rewrite,
    run_passes,
)
from .reducer import reduce
from .rule_tester import RuleFinding, test_rules
from .rules import Rule
from .surgery import Editor, edit, join

if TYPE_CHECKING:
    from . import backend as backend
else:

    def __getattr__(name: str) -> ModuleType:
        # It imports onnx, which takes longer than all the rest.
        if name == "backend":
            return importlib.import_module(".backend", __name__)
        raise AttributeError(f"module 'tenon' has no attribute {name!r}")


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
    "ModelInfo",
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
    "Reduced",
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
    "info",
    "join",
    "load",
    "optimize",
    "partition",
    "reduce",
    "rewrite",
    "run_passes",
    "test_rules",
]
