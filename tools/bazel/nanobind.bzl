"""nanobind and Python's headers, from the prefix of the Python that the module is for."""

_PATHS = "import nanobind, sysconfig; print(*nanobind.__path__); print(sysconfig.get_path('include'))"

def _nanobind(ctx):
    found = ctx.execute([ctx.os.environ["TENON_BINDING"] + "/bin/python", "-I", "-c", _PATHS])
    if found.return_code != 0:
        fail("cannot find nanobind: " + found.stderr)
    package, headers = found.stdout.splitlines()
    ctx.symlink(package, "nanobind")
    ctx.symlink(headers, "cpython")
    ctx.file("BUILD", """cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    textual_hdrs = glob(["cpython/**/*.h", "nanobind/**/*.h", "nanobind/**/*.inl", "nanobind/src/*.cpp"]),
    copts = ["-fvisibility=hidden", "-fno-strict-aliasing", "-w"],
    includes = ["cpython", "nanobind/ext/robin_map/include", "nanobind/include"],
    visibility = ["//visibility:public"],
)""")

nanobind = repository_rule(
    implementation = _nanobind,
    environ = ["TENON_BINDING"],
)
