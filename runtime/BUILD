# The backend interface, size binding, the memory plan and the executor.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "runtime",
    hdrs = [
        "backend.h",
        "bound_operands.h",
        "delegate.h",
        "device/capturable_stream.h",
        "device/device.h",
        "device/weight_upload.h",
        "executor.h",
        "growing_tensor.h",
        "lowering/layout.h",
        "lowering/lowering.h",
        "lowering/reorders.h",
        "partition/partition.h",
        "plan/memory_plan.h",
        "program.h",
        "self_sizing_backend.h",
        "threads.h",
        "weight_cache.h",
    ],
    implementation_deps = ["//ops/control"],
    deps = [
        "//ops/tensor",
        "//rewrite",
    ],
)
