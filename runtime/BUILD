# The backend interface, size binding, the memory plan and the executor.
load("//bazel:defs.bzl", "tenon_library")

_PUBLIC = [
    "backend.h",
    "device.h",
    "executor.h",
    "layout.h",
    "lowering.h",
    "memory_plan.h",
    "partition.h",
    "program.h",
    "reorders.h",
    "threads.h",
    "weight_cache.h",
    "weight_upload.h",
]

tenon_library(
    name = "runtime",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = _PUBLIC,
    ),
    hdrs = _PUBLIC,
    implementation_deps = ["//ops/control"],
    visibility = ["//bazel:above_runtime"],
    deps = ["//rewrite"],
)
