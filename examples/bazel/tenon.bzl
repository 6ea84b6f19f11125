"""Offers an unpacked tenon package as @tenon. Copy this file into your workspace."""

# The libraries are used where they lie, since each finds the next by a path relative to itself.
# The program links tenon's libstdc++, since the compiler's own may be too old for libtenon.so.
_BUILD = """cc_library(
    name = "tenon",
    hdrs = glob(["include/**/*.h"]),
    includes = ["include"],
    linkopts = ["'{lib}/libtenon.so'", "'{lib}/libstdc++.so.6'", "'-Wl,-rpath,{lib}'"],
    visibility = ["//visibility:public"],
)"""

def _tenon_package(ctx):
    root = ctx.workspace_root.get_child(ctx.attr.path).realpath
    ctx.symlink(root.get_child("include"), "include")
    ctx.file("BUILD", _BUILD.format(lib = root.get_child("lib")))

tenon_package = repository_rule(
    implementation = _tenon_package,
    attrs = {"path": attr.string(mandatory = True, doc = "Absolute, or from the workspace.")},
    local = True,
)
