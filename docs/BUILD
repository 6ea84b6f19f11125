filegroup(
    name = "generated",
    srcs = [
        "operators.md",
        "passes.md",
    ],
    visibility = ["//tests:__subpackages__"],
)
