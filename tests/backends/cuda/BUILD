load("//tools/bazel:defs.bzl", "tenon_test")

# The mocks are linked in, so loading them by name finds these.
tenon_test(
    name = "cuda_test",
    srcs = glob([
        "*_test.cc",
        "*.h",
    ]) + [
        "//tests/backends/cuda/mock:libcuda.so.1",
        "//tests/backends/cuda/mock:libnvrtc.so.12",
    ],
    env = {"MOCK_CUDA_DEVICES": "2"},
    linkopts = ["-pthread"],
    uses = [
        "//backends/gpu",
        "//backends/gpu/cuda",
        "//backends/gpu/cuda:vendor_headers",
    ],
)
