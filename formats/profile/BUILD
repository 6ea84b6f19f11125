# Accelerators' profiles: the format, and those that come with tenon.
load("//tools/bazel:defs.bzl", "LLVM", "tenon_library")

# Each file as `{"name", R"json(...)json"},`.
genrule(
    name = "embed_builtin",
    srcs = glob(["builtin/*.json"]),
    outs = ["builtin.inc"],
    cmd = """for file in $(SRCS); do
      printf '{"%s", R"json(' "$$(basename "$$file" .json)"; cat "$$file"; echo ')json"},'
    done > $@""",
)

tenon_library(
    name = "profile",
    srcs = glob(["*.cc"]) + ["builtin.inc"],
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//formats/onnx",
        "//ops/math",
    ],
    linkopts = LLVM,
    visibility = ["//tools/bazel:above_formats"],
    deps = ["//ops"],
)
