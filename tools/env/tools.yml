# Bazel's protobuf conflicts with libonnx's, so the tools have a prefix of their own.
channels: [conda-forge, nodefaults]
dependencies:
  - bazel=7.7.1
  - buildifier
  - clang-tools=22.1.0
  - clang-22=22.1.0  # For the built-in headers that clang-tidy reads.
