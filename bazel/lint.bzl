"""clang-format and clang-tidy, as one cached action per file: `bazel build --config=lint //...`."""

_TOOLCHAIN = "@bazel_tools//tools/cpp:toolchain_type"

def _system_includes(ctx):
    """The compiler's search path, in an order that clang can use."""
    folders = ctx.toolchains[_TOOLCHAIN].cc.built_in_include_directories

    # The C++ headers wrap the C ones, so they come first. GCC's own come last, for omp.h alone.
    flags = ["-nostdlibinc"] + ["-isystem" + path for path in folders if "/c++" in path]
    flags += ["-isystem" + path for path in folders if "/lib/gcc/" not in path]
    return flags + ["-idirafter" + path for path in folders if "/lib/gcc/" in path and path.endswith("/include")]

def _check(ctx, tool, source, inputs, arguments):
    stamp = ctx.actions.declare_file("{}.lint/{}.{}".format(ctx.label.name, source.short_path, tool))
    ctx.actions.run_shell(
        mnemonic = "Lint",
        progress_message = "{} {}".format(tool, source.short_path),
        inputs = inputs,
        outputs = [stamp],
        command = '"${@:2}" > "$1" 2>&1 || { cat "$1"; exit 1; }',
        arguments = [stamp.path, ctx.var["tenon_tools"] + "/bin/" + tool] + arguments,
    )
    return stamp

def _lint(target, ctx):
    files = getattr(ctx.rule.files, "srcs", []) + getattr(ctx.rule.files, "hdrs", [])
    sources = [file for file in files if file.is_source and file.extension in ("cc", "h")]
    if CcInfo not in target or not sources:
        return []
    private_deps = getattr(ctx.rule.attr, "implementation_deps", [])
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in [target] + private_deps],
    )
    flags = ["-std=c++20", "-iquote", ".", "-iquote", ctx.bin_dir.path] + _system_includes(ctx)
    flags += ["-I" + path for path in context.includes.to_list()]

    # Others' headers and protoc's are not ours to mend.
    for path in context.system_includes.to_list():
        flags.append(("-isystem" if "external/" in path or path.endswith("_generated") else "-I") + path)
    flags += ["-D" + name for name in context.defines.to_list() + ctx.rule.attr.local_defines]
    flags += [flag for flag in ctx.rule.attr.copts if flag.startswith(("-D", "-std=", "-fopenmp"))]

    stamps = []
    for source in sources:
        inputs = [source, ctx.file._format_config]
        stamps.append(_check(ctx, "clang-format", source, inputs, ["--dry-run", "-Werror", source.path]))
        if source.extension == "cc":
            inputs = depset([source, ctx.file._tidy_config], transitive = [context.headers])
            stamps.append(_check(ctx, "clang-tidy", source, inputs, ["--quiet", source.path, "--"] + flags))
    return [OutputGroupInfo(lint = depset(stamps))]

lint = aspect(
    implementation = _lint,
    attrs = {
        "_format_config": attr.label(default = "//:.clang-format", allow_single_file = True),
        "_tidy_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    },
    toolchains = [_TOOLCHAIN],
)
