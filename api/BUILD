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
        ":feeds",
        "//backends/accelerator",
        "//backends/accelerator/legalize",
        "//backends/cpu",
        "//backends/gpu",
        "//backends/gpu/cuda",
        "//backends/gpu/fusion",
        "//backends/gpu/opencl",
        "//eval/control",
        "//eval/math",
        "//eval/nn",
        "//eval/tensor",
        "//formats/onnx",
        "//ops/control",
        "//ops/fused",
        "//ops/math",
        "//ops/nn",
        "//ops/recurrent",
        "//ops/tensor",
        "//ops/transformer",
        "//passes/cleanup",
        "//passes/debug",
        "//passes/lowering",
        "//passes/movement",
        "//passes/precision",
        "//passes/recognition",
        "//passes/recurrent",
        "//passes/transformer",
        "//passes/weights",
        "//runtime",
    ],
    deps = [
        "//formats/profile",
        "//pass_builder",
        "//pass_manager",
    ],
)

tenon_library(
    name = "feeds",
    srcs = ["feeds.cc"],
    hdrs = ["feeds.h"],
    deps = ["//eval"],
)

tenon_library(
    name = "api",
    srcs = [
        "check.cc",
        "config.cc",
        "fit_whole.cc",
        "load_plugin.cc",
        "load_plugin.h",
        "make_job.cc",
        "manifest.cc",
        "manifest.h",
        "optimize.cc",
        "partition.cc",
        "predictor.cc",
        "program_set.cc",
        "program_set.h",
        "remarks.cc",
        "save_parts.cc",
        "save_parts.h",
        "tensor_handle.cc",
        "tensor_slot.h",
    ],
    hdrs = [
        "check.h",
        "config.h",
        "make_job.h",
        "optimize.h",
        "partition.h",
        "predictor.h",
        "remarks.h",
        "version.h",
    ] + glob(["include/tenon/*.h"]),
    implementation_deps = [
        ":builtins",
        "//analysis",
        "//analysis:table",
        "//analysis/checks",
        "//backends/accelerator",
        "//formats/npz",
        "//formats/onnx",
        "//runtime",
    ],
    includes = ["include"],
    deps = [
        ":feeds",
        "//analysis:job",
        "//backends/accelerator:assumed_range",
    ],
)

# Verifying, bisecting and testing whole jobs.
tenon_library(
    name = "checks",
    srcs = [
        "bisect.cc",
        "golden_tests.cc",
        "verification.cc",
    ],
    hdrs = [
        "bisect.h",
        "golden_tests.h",
        "verification.h",
    ],
    implementation_deps = [
        ":builtins",
        "//facts",
        "//formats/npz",
        "//formats/onnx",
        "//formats/paddle",
        "//formats/profile",
        "//runtime",
    ],
    deps = [
        ":api",
        "//analysis/checks",
    ],
)

cc_binary(
    name = "libtenon.so",
    additional_linker_inputs = ["exports.map"],
    linkopts = [
        "-Wl,--version-script=$(location exports.map)",
        "-Wl,-soname,libtenon.so",
        "-Wl,-Bsymbolic-functions",
        "-Wl,--as-needed",
        "-Wl,-rpath,$(tenon_devices)/lib",
    ],
    linkshared = True,
    deps = [
        ":api",
        ":checks",
        "//api/apollo",
        "//api/paddle",
        "//formats/npz",
    ],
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

# <tenon/tenon.h> and <tenon/pass.h>.
headers_of(
    name = "public_headers",
    deps = [":api"],
)
