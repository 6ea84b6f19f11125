cc_binary(
    name = "shrink",
    srcs = ["shrink.cc"],
    deps = ["@tenon"],
)
