"""The rule for one stand-in library."""

def mock_library(name, srcs):
    native.cc_binary(
        name = name,
        testonly = True,
        srcs = srcs + ["mock.h"],
        copts = ["-Wall", "-Wextra", "-Werror", "-O1"],
        linkopts = ["-Wl,-soname," + name, "-Wl,-Bsymbolic-functions"],
        linkshared = True,
        deps = ["//backends/gpu/cuda:vendor_headers"],
    )
