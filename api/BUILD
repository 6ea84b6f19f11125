# Fills the registries, and links everything into libtenon.so.
load("//tools/bazel:defs.bzl", "headers_of", "tenon_library")

package(default_visibility = ["//tools/bazel:above_api"])

tenon_library(
    name = "feeds",
    srcs = ["feeds.cc"],
    hdrs = ["feeds.h"],
    deps = ["//eval"],
)

tenon_library(
    name = "api",
    srcs = [
        "builtin_runner.cc",
        "builtins.cc",
        "check.cc",
        "config.cc",
        "crash_reproducer.cc",
        "fatal_signals.cc",
        "fatal_signals.h",
        "fit_whole.cc",
        "load_plugin.cc",
        "load_plugin.h",
        "make_job.cc",
        "model_summary.cc",
        "optimize.cc",
        "partition.cc",
        "precision_passes.cc",
        "predictor.cc",
        "program_set.cc",
        "program_set.h",
        "remarks.cc",
        "tensor_handle.cc",
        "tensor_slot.h",
        "verification.cc",
        "verification.h",
    ],
    hdrs = [
        "builtins.h",
        "check.h",
        "config.h",
        "crash_reproducer.h",
        "headers_digest.h",
        "make_job.h",
        "model_summary.h",
        "optimize.h",
        "partition.h",
        "precision_passes.h",
        "predictor.h",
        "remarks.h",
        "version.h",
    ] + glob(["include/tenon/*.h"]),
    implementation_deps = [
        "//analysis",
        "//analysis:table",
        "//backends/accelerator",
        "//backends/accelerator:target",
        "//backends/accelerator/compiler",
        "//backends/accelerator/legalize",
        "//backends/cpu",
        "//backends/engine",
        "//backends/gpu",
        "//backends/onnx",
        "//eval/control",
        "//eval/math",
        "//eval/nn",
        "//eval/tensor",
        "//facts",
        "//formats/npz",
        "//formats/onnx",
        "//ops/contrib",
        "//ops/control",
        "//ops/fused",
        "//ops/math",
        "//ops/nn",
        "//ops/properties",
        "//ops/recurrent",
        "//ops/tensor",
        "//ops/transformer",
        "//passes/cleanup",
        "//passes/contrib",
        "//passes/debug",
        "//passes/lowering",
        "//passes/movement",
        "//passes/precision",
        "//passes/recognition",
        "//passes/recurrent",
        "//passes/transformer",
        "//passes/weights",
        "//runtime/engine",
        "//verify",
        "//verify/judges",
    ],
    includes = ["include"],
    deps = [
        ":feeds",
        "//analysis:job",
        "//backends/accelerator:part_info",
        "//passes/quantize",
        "//runtime",
        "//verify:verified",
    ],
)

# For the command and for whole jobs. It is no part of the public headers.
cc_library(
    name = "verification",
    hdrs = ["verification.h"],
    deps = [
        ":api",
        "//verify/judges",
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
        "//api/apollo",
        "//api/paddle",
        "//formats/npz",
        "//verify/jobs",
        "//verify/rules",
    ],
)

# The library with <tenon/tenon.h> and <tenon/pass.h>.
cc_library(
    name = "tenon",
    srcs = [":libtenon.so"],
    deps = [":public_headers"],
)

headers_of(
    name = "public_headers",
    deps = [":api"],
)
