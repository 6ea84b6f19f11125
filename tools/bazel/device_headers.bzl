"""The headers of the GPU libraries, which tenon loads at run time and never links."""

def _device_headers(ctx):
    prefix = ctx.os.environ["TENON_DEVICE_HEADERS"]
    ctx.symlink(prefix + "/include", "include")
    [target] = ctx.path(prefix + "/targets").readdir()
    ctx.symlink(target.get_child("include"), "cuda")
    ctx.file("BUILD", """cc_library(
    name = "device_headers",
    hdrs = glob(["cuda/**/*.h", "cuda/**/*.hpp", "include/**/*.h"]),
    includes = ["cuda", "include"],
    visibility = ["//visibility:public"],
)""")

device_headers = repository_rule(
    implementation = _device_headers,
    environ = ["TENON_DEVICE_HEADERS"],
)
