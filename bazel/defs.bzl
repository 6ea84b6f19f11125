"""The rules that every BUILD file uses."""

_WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wshadow=local",
    "-Wnon-virtual-dtor",
    "-Wno-maybe-uninitialized",  # GCC sees one in every copy of an empty std::optional.
    "-Werror",
]

# Calls inside libtenon.so bind directly, and inline functions are not exported.
_COPTS = _WARNINGS + ["-fno-semantic-interposition", "-fvisibility-inlines-hidden"]

# What each third-party library adds to the link. Their headers are on the compiler's own path.
FMT = ["-lfmt"]
LLVM = ["-lLLVMSupport", "-lLLVMDemangle", "-lz", "-lzstd"]

def tenon_library(name, hot = False, copts = [], **kwargs):
    """A part of libtenon.so.

    Args:
      name: The target's name.
      hot: Whether it loops over tensors. Other code gains little from more than -O1, which
        compiles in half the time.
      copts: Further compiler flags.
      **kwargs: As for cc_library.
    """
    native.cc_library(
        name = name,
        copts = _COPTS + ["-O3" if hot else "-O1"] + copts,
        alwayslink = True,
        linkstatic = True,
        **kwargs
    )

def tenon_binary(name, copts = [], deps = [], linkopts = [], **kwargs):
    """A program that uses libtenon.so, which it also looks for beside itself."""
    native.cc_binary(
        name = name,
        copts = _WARNINGS + ["-O1"] + copts,
        deps = deps + ["//api:tenon"],
        linkopts = linkopts + ["-Wl,-rpath,$$ORIGIN"],
        **kwargs
    )

_TEST_COPTS = _WARNINGS + [
    "-O0",
    "-U_FORTIFY_SOURCE",
    "-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS",
]

def tenon_test_library(name, copts = [], deps = [], **kwargs):
    """Code that tests share."""
    native.cc_library(
        name = name,
        testonly = True,
        copts = _TEST_COPTS + copts,
        linkstatic = True,
        deps = deps + ["//api:tenon"],
        **kwargs
    )

def tenon_test(name, uses = [], deps = [], copts = [], linkopts = [], **kwargs):
    """A doctest program.

    Args:
      name: The target's name.
      uses: Parts of libtenon.so whose private headers it includes.
      deps: Test libraries.
      copts: Further compiler flags.
      linkopts: Further linker flags.
      **kwargs: As for cc_test.
    """
    headers_of(name = name + "_headers", testonly = True, deps = uses)
    native.cc_test(
        name = name,
        copts = _TEST_COPTS + copts,
        linkopts = linkopts + FMT + ["-Wl,-rpath,$$ORIGIN"],
        deps = deps + [name + "_headers", "//api:tenon", "//tests/harness:main"],
        **kwargs
    )

def _headers_of(ctx):
    contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps]
    merged = cc_common.merge_compilation_contexts(compilation_contexts = contexts)
    return [CcInfo(compilation_context = merged)]

headers_of = rule(
    doc = "The headers of libraries without their code, for a client of libtenon.so.",
    implementation = _headers_of,
    attrs = {"deps": attr.label_list(providers = [CcInfo])},
)
