load(":defs.bzl", "precompiled_headers")
load(":lint.bzl", "lint_header")

exports_files(["tidy.sh"])

config_setting(
    name = "sanitized",
    define_values = {"sanitized": "true"},
    visibility = ["//visibility:public"],
)

config_setting(
    name = "aarch64",
    values = {"cpu": "aarch64"},
    visibility = ["//visibility:public"],
)

precompiled_headers()

lint_header(
    name = "lint_header",
    visibility = ["//visibility:public"],
)

# The layers, lowest first. A package is visible to the layers above its own.
_LAYERS = [
    ["support"],
    ["ir"],
    ["ops"],
    ["eval"],
    ["facts"],
    [
        "formats",
        "rewrite",
        "viz",
    ],
    [
        "pass_manager",
        "runtime",
    ],
    [
        "pass_builder",
        "verify",
    ],
    ["passes"],
    ["analysis"],
    [
        "backends",
        "verify/judges",
    ],
    ["api"],
    ["verify/jobs"],
    [
        "benchmarks",
        "cli",
        "examples",
        "python",
        "tests",
    ],
]

[
    package_group(
        name = "above_" + folder,
        packages = ["//{}/...".format(folder)] + [
            "//{}/...".format(user)
            for higher in _LAYERS[level + 1:]
            for user in higher
        ],
    )
    for level, layer in enumerate(_LAYERS)
    for folder in layer
]
