exports_files([
    ".clang-format",
    ".clang-tidy",
])
