"""The rules that every BUILD file uses."""

load(":precompiled.bzl", "COMMON_HEADERS", "precompiled_header")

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
_LIBRARY = ["-fno-semantic-interposition", "-fvisibility-inlines-hidden"]

_UNOPTIMISED = ["-O0", "-U_FORTIFY_SOURCE"]

_ONNX = ["-DONNX_ML=1", "-DONNX_NAMESPACE=onnx"]

# The ways in which code is compiled: the flags, and what is precompiled beside the common headers.
# Code that does not loop over tensors gains little from more than -O1, which takes half the time.
_FLAVOURS = {
    "cli": (_UNOPTIMISED, ["nlohmann/json.hpp"]),
    "hot": (_LIBRARY + ["-O3"], []),
    "kernels": (_LIBRARY + ["-O1", "-fno-trapping-math"], []),
    "kernel_loops": (_LIBRARY + ["-O3", "-fno-trapping-math"], []),
    "library": (_LIBRARY + ["-O1"], []),
    "onnx": (_LIBRARY + ["-O1"] + _ONNX, ["onnx/onnx_pb.h"]),
    "test": (_UNOPTIMISED + ["-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS"], ["doctest/doctest.h"]),
}

# What each third-party library adds to the link. Their headers are on the compiler's own path.
FMT = ["-lfmt"]
LLVM = ["-lLLVMSupport", "-lLLVMDemangle", "-lz", "-lzstd"]

def precompiled_headers():
    """One for each flavour."""
    for name, (copts, headers) in _FLAVOURS.items():
        precompiled_header(
            name = name,
            copts = _WARNINGS + copts,
            headers = COMMON_HEADERS + headers,
            visibility = ["//visibility:public"],
        )

def _unless_sanitized(items):
    """The sanitizers' compiler precompiles for itself, since its flags differ from file to file."""
    return select({"//tools/bazel:sanitized": [], "//conditions:default": items})

def _copts(flavour):
    header = ["-include", "$(BINDIR)/tools/bazel/{}.h".format(flavour), "-Winvalid-pch"]
    return _WARNINGS + _FLAVOURS[flavour][0] + _unless_sanitized(header)

def _header(flavour):
    return _unless_sanitized(["//tools/bazel:" + flavour])

def tenon_library(name, flavour = "library", copts = [], implementation_deps = [], **kwargs):
    """A part of libtenon.so.

    Args:
      name: The target's name.
      flavour: How to compile it. Code that loops over tensors is "hot".
      copts: Flags for code that no flavour suits. It gets no precompiled header.
      implementation_deps: As for cc_library.
      **kwargs: As for cc_library.
    """
    native.cc_library(
        name = name,
        copts = _WARNINGS + _LIBRARY + copts if copts else _copts(flavour),
        implementation_deps = implementation_deps + ([] if copts else _header(flavour)),
        alwayslink = True,
        linkstatic = True,
        **kwargs
    )

def tenon_folder(name, hdrs = None, private = [], exclude = [], visibility = None, **kwargs):
    """A tenon_library of all the C++ files in a package.

    Args:
      name: The target's name.
      hdrs: The headers that others may include. By default, all but `private`.
      private: Headers that only this library includes.
      exclude: Files that belong to other targets.
      visibility: By default, the package's layer and those above it.
      **kwargs: As for tenon_library.
    """
    hdrs = hdrs or native.glob(["*.h"], exclude = private + exclude)
    layer = native.package_name().split("/")[0]
    tenon_library(
        name = name,
        srcs = native.glob(["**/*.cc", "**/*.h"], exclude = hdrs + exclude, allow_empty = True),
        hdrs = hdrs,
        visibility = visibility or ["//tools/bazel:above_" + layer],
        **kwargs
    )

def tenon_binary(name, flavour = None, copts = [], deps = [], linkopts = [], **kwargs):
    """A program that uses libtenon.so, which it also looks for beside itself."""
    native.cc_binary(
        name = name,
        copts = _copts(flavour) if flavour else _WARNINGS + ["-O1"] + copts,
        deps = deps + ["//api:tenon"] + (_header(flavour) if flavour else []),
        linkopts = linkopts + ["-Wl,-rpath,$$ORIGIN"],
        **kwargs
    )

def tenon_test_library(name, deps = [], implementation_deps = [], **kwargs):
    """Code that tests share."""
    native.cc_library(
        name = name,
        testonly = True,
        copts = _copts("test"),
        linkstatic = True,
        deps = deps + ["//api:tenon"],
        implementation_deps = implementation_deps + _header("test"),
        **kwargs
    )

def tenon_test(name, uses = [], deps = [], linkopts = [], **kwargs):
    """A doctest program.

    Args:
      name: The target's name.
      uses: Parts of libtenon.so whose private headers it includes.
      deps: Test libraries.
      linkopts: Further linker flags.
      **kwargs: As for cc_test.
    """
    headers_of(name = name + "_headers", testonly = True, deps = uses)
    native.cc_test(
        name = name,
        copts = _copts("test"),
        linkopts = linkopts + FMT + ["-Wl,-rpath,$$ORIGIN"],
        deps = deps + [name + "_headers", "//api:tenon", "//tests/harness:main"] + _header("test"),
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
