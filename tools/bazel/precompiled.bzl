"""Precompiled library headers, which would otherwise take about 40% of each file's compilation.

They hold none of tenon's own headers, so no edit of the source makes them stale.
"""

COMMON_HEADERS = [
    "algorithm",
    "array",
    "atomic",
    "bit",
    "cmath",
    "cstring",
    "deque",
    "functional",
    "limits",
    "map",
    "memory",
    "mutex",
    "numeric",
    "optional",
    "set",
    "span",
    "string",
    "unordered_map",
    "unordered_set",
    "variant",
    "vector",
    "fmt/base.h",
    "llvm/ADT/DenseSet.h",
    "llvm/ADT/STLExtras.h",
    "llvm/ADT/SmallVector.h",
    "llvm/ADT/StringRef.h",
]

_TOOLCHAIN = "@bazel_tools//tools/cpp:toolchain_type"

def _precompiled_header(ctx):
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    ctx.actions.write(header, "".join(["#include <{}>\n".format(name) for name in ctx.attr.headers]))

    toolchain = ctx.toolchains[_TOOLCHAIN].cc
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    compiled = ctx.actions.declare_file(header.basename + ".gch")
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        source_file = header.path,
        output_file = compiled.path,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.attr.copts + ["-xc++-header"],
        use_pic = True,
    )
    action = {"action_name": "c++-compile", "feature_configuration": features}
    ctx.actions.run(
        mnemonic = "Precompile",
        executable = cc_common.get_tool_for_action(**action),
        arguments = cc_common.get_memory_inefficient_command_line(variables = variables, **action),
        inputs = [header],
        outputs = [compiled],
        use_default_shell_env = True,
    )
    context = cc_common.create_compilation_context(headers = depset([header, compiled]))
    return [CcInfo(compilation_context = context)]

precompiled_header = rule(
    doc = "NAME.h and the NAME.h.gch that GCC takes in its place, if it is given the same `copts`.",
    implementation = _precompiled_header,
    attrs = {"copts": attr.string_list(), "headers": attr.string_list()},
    fragments = ["cpp"],
    toolchains = [_TOOLCHAIN],
)
