# Other people's engines: their targets, their subgraph passes, and the delegate that runs parts.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "engine",
    hdrs = [
        "engine.h",
        "engine_targets.h",
    ],
    implementation_deps = [
        "//analysis:job",
        "//backends/accelerator",
        "//facts",
        "//formats/onnx",
        "//ops/fused",
        "//ops/nn",
        "//runtime",
        "//runtime/engine",
        "//verify",
    ],
    deps = ["//pass_builder"],
)
