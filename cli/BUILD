# The `tenon` command: one file per subcommand.
load("//tools/bazel:defs.bzl", "FMT", "headers_of", "tenon_binary")

headers_of(
    name = "library_headers",
    deps = [
        "//analysis:table",
        "//api",
        "//backends/accelerator",
        "//backends/cpu",
        "//backends/engine",
        "//facts",
        "//formats/npz",
        "//formats/onnx",
        "//runtime",
        "//verify/jobs",
        "//verify/rules",
        "//viz",
    ],
)

tenon_binary(
    name = "tenon",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    # CLI11's and JSON's templates take most of a minute to optimise, and no time is spent in them.
    flavour = "cli",
    linkopts = FMT,
    visibility = ["//tests:__subpackages__"],
    deps = [":library_headers"],
)
