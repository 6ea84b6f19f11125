# Fills the registries, and links everything into libtenon.so.
load("//bazel:defs.bzl", "headers_of", "tenon_library")

package(default_visibility = ["//bazel:above_api"])

tenon_library(
    name = "builtins",
    srcs = [
        "builtins.cc",
        "targets.cc",
    ],
    hdrs = ["builtins.h"],
    implementation_deps = [
        "//backends/cpu",
        "//eval/control",
        "//eval/math",
        "//eval/nn",
        "//eval/tensor",
        "//formats/onnx",
        "//ops/control",
        "//ops/fused",
        "//ops/math",
        "//ops/nn",
        "//ops/tensor",
        "//ops/transformer",
        "//passes/cleanup",
        "//passes/lowering",
        "//passes/movement",
        "//passes/precision",
        "//passes/recognition",
        "//passes/recurrent",
        "//passes/transformer",
        "//passes/weights",
        "//runtime",
    ],
    deps = ["//pass_manager"],
)

cc_binary(
    name = "libtenon.so",
    additional_linker_inputs = ["exports.map"],
    linkopts = [
        "-Wl,--version-script=$(location exports.map)",
        "-Wl,-soname,libtenon.so",
        "-Wl,-Bsymbolic-functions",
        "-Wl,--as-needed",
    ],
    linkshared = True,
    deps = [":builtins"],
)

headers_of(
    name = "core_headers",
    deps = [":builtins"],
)

# The library with the headers that passes are written against.
cc_library(
    name = "tenon",
    srcs = [":libtenon.so"],
    deps = [":core_headers"],
)
