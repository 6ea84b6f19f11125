# The Python module. site/ is a folder to put on Python's path.
load("//tools/bazel:defs.bzl", "FMT", "headers_of", "tenon_binary")

_PYTHON = glob([
    "tenon/*.py",
    "tenon/*.pyi",
]) + ["tenon/py.typed"]

headers_of(
    name = "library_headers",
    deps = [
        "//api",
        "//facts",
        "//formats/onnx",
        "//pass_builder",
        "//rewrite",
        "//runtime",
        "//runtime/engine",
        "//verify/jobs",
        "//verify/rules",
        "//viz",
    ],
)

tenon_binary(
    name = "site/tenon/_core.so",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    additional_linker_inputs = ["exports.map"],
    copts = ["-fvisibility=hidden"],
    linkopts = FMT + ["-Wl,--version-script=$(location exports.map)"],
    linkshared = True,
    deps = [
        ":library_headers",
        "@nanobind",
    ],
)

genrule(
    name = "sources",
    srcs = _PYTHON,
    outs = ["site/" + path for path in _PYTHON],
    cmd = "cp $(SRCS) $(RULEDIR)/site/tenon",
)

filegroup(
    name = "python",
    srcs = [
        ":site/tenon/_core.so",
        ":sources",
    ],
)
