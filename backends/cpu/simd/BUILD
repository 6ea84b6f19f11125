# Vector routines, compiled for three instruction sets and chosen at run time. They know nothing of
# graphs or threads.
load("//bazel:defs.bzl", "tenon_library")

# Highway has each of these files include itself.
_PER_TARGET = glob(
    ["*.cc"],
    exclude = ["isa.cc"],
)

tenon_library(
    name = "simd",
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = ["*-inl.h"],
    ),
    copts = ["-O2"],
    hot = True,
    linkopts = [
        "-ldnnl",
        "-lhwy",
    ],
    local_defines = ["HWY_DISABLED_TARGETS='~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_EMU128|HWY_SCALAR)'"],
    textual_hdrs = _PER_TARGET + glob(["*-inl.h"]),
    visibility = [
        "//backends/cpu:__subpackages__",
        "//tests/backends:__pkg__",
    ],
)
