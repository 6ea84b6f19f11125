filegroup(
    name = "goldens",
    srcs = glob(
        ["**/*.txt"],
        allow_empty = True,
    ),
    visibility = ["//tests:__subpackages__"],
)
