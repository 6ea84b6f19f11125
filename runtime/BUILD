# The backend interface, size binding, the memory plan and the executor.
load("//tools/bazel:defs.bzl", "tenon_library")

_PUBLIC = [
    "backend.h",
    "bound_operands.h",
    "device/device.h",
    "executor.h",
    "lowering/layout.h",
    "lowering/lowering.h",
    "plan/memory_plan.h",
    "partition/partition.h",
    "program.h",
    "lowering/reorders.h",
    "threads.h",
    "weight_cache.h",
    "device/weight_upload.h",
]

tenon_library(
    name = "runtime",
    srcs = glob(
        [
            "**/*.cc",
            "**/*.h",
        ],
        exclude = _PUBLIC,
    ),
    hdrs = _PUBLIC,
    implementation_deps = ["//ops/control"],
    visibility = ["//tools/bazel:above_runtime"],
    deps = [
        "//ops/tensor",
        "//rewrite",
    ],
)
