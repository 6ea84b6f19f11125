"""clang-format and clang-tidy, as one cached action per file: `bazel build --config=lint //...`."""

load(":precompiled.bzl", "COMMON_HEADERS")

_TOOLCHAIN = "@bazel_tools//tools/cpp:toolchain_type"

def _system_includes(ctx):
    """The compiler's search path, in an order that clang can use."""
    folders = ctx.toolchains[_TOOLCHAIN].cc.built_in_include_directories

    # The C++ headers wrap the C ones, so they come first.
    flags = ["-nostdlibinc"] + ["-isystem" + path for path in folders if "/c++" in path]
    return flags + ["-isystem" + path for path in folders if "/lib/gcc/" not in path]

def _tool(ctx, name):
    return "{}/bin/{}".format(ctx.var["tenon_tools"], name)

def _lint_header(ctx):
    compiled = ctx.actions.declare_file(ctx.label.name + ".pch")

    # It names no file of the checkout and no date, so it stays valid in another clone.
    flags = ["-std=c++20", "-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
    flags += _system_includes(ctx) + ["-include" + name for name in COMMON_HEADERS]
    ctx.actions.run(
        mnemonic = "Precompile",
        executable = _tool(ctx, "clang-22"),
        arguments = flags + ["-xc++-header", "/dev/null", "-o", compiled.path],
        outputs = [compiled],
    )
    return [DefaultInfo(files = depset([compiled]))]

lint_header = rule(
    doc = "The common headers, precompiled for clang-tidy.",
    implementation = _lint_header,
    toolchains = [_TOOLCHAIN],
)

def _output(ctx, source, suffix):
    return ctx.actions.declare_file("{}.lint/{}.{}".format(ctx.label.name, source.short_path, suffix))

def _format(ctx, source):
    stamp = _output(ctx, source, "format")
    ctx.actions.run_shell(
        mnemonic = "Format",
        inputs = [source, ctx.file._format_config],
        outputs = [stamp],
        command = '"$1" --dry-run -Werror "$2" > "$3"',
        arguments = [_tool(ctx, "clang-format"), source.path, stamp.path],
    )
    return stamp

def _tidy(ctx, source, headers, header_list, flags):
    """Its result lists the headers that the file does not include, whose changes Bazel then ignores."""
    unused = _output(ctx, source, "unused")
    ctx.actions.run(
        mnemonic = "Tidy",
        progress_message = "clang-tidy " + source.short_path,
        executable = ctx.file._tidy,
        inputs = depset([source, header_list, ctx.file._tidy_config, ctx.file._header], transitive = [headers]),
        outputs = [unused],
        unused_inputs_list = unused,
        arguments = [_tool(ctx, "clang-tidy"), source.path, header_list.path, unused.path] + flags,
    )
    return unused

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
    flags += [flag for flag in ctx.rule.attr.copts if flag.startswith("-D")]
    dialect = [flag for flag in ctx.rule.attr.copts if flag.startswith("-std=")]
    flags += dialect or ["-include-pch", ctx.file._header.path]

    header_list = ctx.actions.declare_file(ctx.label.name + ".lint/headers")
    ctx.actions.write(header_list, ctx.actions.args().set_param_file_format("multiline").add_all(context.headers))
    results = [_format(ctx, source) for source in sources]
    results += [_tidy(ctx, source, context.headers, header_list, flags) for source in sources if source.extension == "cc"]
    return [OutputGroupInfo(lint = depset(results))]

lint = aspect(
    implementation = _lint,
    attrs = {
        "_format_config": attr.label(default = "//:.clang-format", allow_single_file = True),
        "_header": attr.label(default = "//tools/bazel:lint_header", allow_single_file = True),
        "_tidy": attr.label(default = "//tools/bazel:tidy.sh", allow_single_file = True),
        "_tidy_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    },
    toolchains = [_TOOLCHAIN],
)
