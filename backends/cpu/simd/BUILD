# Vector routines, compiled for several instruction sets and chosen at run time. They know nothing of
# graphs or threads.
load("//tools/bazel:defs.bzl", "tenon_library")

_ONLY = "HWY_DISABLED_TARGETS='~({})'"

_X86_TARGETS = "HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_EMU128|HWY_SCALAR"

[
    tenon_library(
        name = name,
        srcs = srcs,
        hdrs = glob(
            ["*.h"],
            exclude = ["*-inl.h"],
        ),
        copts = ["-O2"] + copts,
        linkopts = ["-lhwy"],
        local_defines = select({
            "//tools/bazel:aarch64": [_ONLY.format("HWY_NEON_WITHOUT_AES")],
            "//conditions:default": [_ONLY.format(_X86_TARGETS + more_targets)],
        }),
        # Highway has each file include itself.
        textual_hdrs = srcs + glob(["*-inl.h"]),
        visibility = ["//backends/cpu:__subpackages__"],
        deps = deps + ["//support"],
    )
    for name, srcs, copts, more_targets, deps in [
        # The scheduler interleaves the formulas of neighbouring vectors. A product and a sum are
        # fused only where the code says so.
        (
            "pointwise",
            [
                "pointwise.cc",
                "regions.cc",
            ],
            [
                "-ffp-contract=off",
                "-fschedule-insns",
                "-fsched-pressure",
            ],
            "",
            [],
        ),
        (
            "pairs",
            ["gemm_pairs.cc"],
            [],
            "|HWY_AVX3_ZEN4",
            [],
        ),
        # Otherwise GCC copies each sum to another register and back, at every step of the depth.
        (
            "blocked",
            ["blocked_gemm.cc"],
            ["-fno-tree-coalesce-vars"],
            "",
            [],
        ),
        (
            "lookup",
            ["lookup.cc"],
            [],
            "|HWY_AVX3_DL",
            [],
        ),
        (
            "simd",
            glob(
                ["*.cc"],
                exclude = [
                    "blocked_gemm.cc",
                    "gemm_pairs.cc",
                    "lookup.cc",
                    "pointwise.cc",
                    "regions.cc",
                ],
            ),
            [],
            "",
            [
                ":blocked",
                ":lookup",
                ":pairs",
                ":pointwise",
            ],
        ),
    ]
]
