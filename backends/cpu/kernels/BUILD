# The CPU's kernels, a file per family of operators.
load("//tools/bazel:defs.bzl", "tenon_library")

# Only these have loops over elements.
_HOT = [
    "cast.cc",
    "image_norms.cc",
    "indexed_elements.cc",
    "indexing.cc",
    "integer_layer.cc",
    "local_response_norm.cc",
    "loop_nest.cc",
    "narrow_floats.cc",
    "paired_products.cc",
    "quantize.cc",
    "resize.cc",
    "sampling.cc",
    "scalar_routines.cc",
    "selections.cc",
    "top_k.cc",
]

[
    tenon_library(
        name = name,
        srcs = srcs,
        hdrs = glob(["*.h"]),
        flavour = "kernel_loops" if name == "loops" else "kernels",
        visibility = ["//backends/cpu:__pkg__"],
        deps = deps + [
            "//backends/cpu/simd",
            "//ops/contrib",
            "//ops/fused",
            "//ops/math",
            "//ops/nn",
            "//ops/tensor",
            "//ops/transformer",
            "//runtime",
        ],
    )
    for name, srcs, deps in [
        ("loops", _HOT, []),
        (
            "kernels",
            glob(
                ["*.cc"],
                exclude = _HOT,
            ),
            [":loops"],
        ),
    ]
]
