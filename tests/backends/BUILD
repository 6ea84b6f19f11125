load("//tools/bazel:defs.bzl", "headers_of", "tenon_test", "tenon_test_library")

headers_of(
    name = "runtime_headers",
    deps = ["//runtime"],
)

tenon_test_library(
    name = "cpu_run",
    srcs = ["cpu_run.cc"],
    hdrs = ["cpu_run.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":runtime_headers",
        "//tests/harness:main",
    ],
)

tenon_test_library(
    name = "cases",
    srcs = glob(["*_test.cc"]),
    deps = [":cpu_run"],
    alwayslink = True,
)

# The same cases with the processor's best instructions, and capped below them.
[
    tenon_test(
        name = name,
        env = {"TENON_MAX_CPU_ISA": isa},
        tags = tags,
        deps = [":cases"],
    )
    for name, isa, tags in [
        ("backends_test", "ALL", []),
        (
            "backends_avx512_test",
            "AVX512_CORE",
            ["x86_64"],
        ),
        (
            "backends_avx2_vnni_test",
            "AVX2_VNNI",
            ["x86_64"],
        ),
        (
            "backends_avx2_test",
            "AVX2",
            ["x86_64"],
        ),
        (
            "backends_sse4_test",
            "SSE41",
            ["x86_64"],
        ),
        (
            "backends_neon_test",
            "NEON",
            ["aarch64"],
        ),
    ]
]
