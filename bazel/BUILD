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
        "passes",
    ],
    [
        "analysis",
        "backends",
    ],
    ["api"],
    [
        "benchmarks",
        "cli",
        "examples",
        "fuzz",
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
