# ./dev sanitize and ./dev fuzz. Sourced by ./dev, whose functions it uses.
#
# One build with ASan, UBSan and coverage serves both the tests and the fuzzers.

# Writes a compiler that is the linters' clang with GCC's headers and libraries, and sets $clang.
need_clang() {
  need_compiler
  local target=x86_64-conda-linux-gnu
  local gcc_headers=("$libs/lib/gcc/$target"/*/include)
  clang=$(prefix_for clang "$root/env/tools.yml" "$root/env/libs.yml")
  # GCC's own headers come last, for omp.h alone. The override drops a flag that only GCC knows.
  cat >"$clang.$$" <<SCRIPT
#!/bin/sh
CCC_OVERRIDE_OPTIONS='#x-fsched-pressure' exec '$tools/bin/clang-22' --start-no-unused-arguments \\
  --target=$target --gcc-toolchain='$libs' --sysroot='$libs/$target/sysroot' -B'$libs/bin' \\
  -isystem '$libs/include' -idirafter '${gcc_headers[0]}' -L'$libs/lib' -Wl,-rpath,'$libs/lib' \\
  --end-no-unused-arguments "\$@"
SCRIPT
  chmod +x "$clang.$$"
  mv "$clang.$$" "$clang"
}

# sanitized address|thread COMMAND ARGS...: Bazel, in an output base that leaves bazel-bin alone.
# The programs are then in $sanitized_bin.
sanitized() {
  need_clang
  local output_base
  output_base=$tools/share/bazel/sanitized-$(sha256sum <<<"$root" | cut -c1-12)
  sanitized_bin=$output_base/execroot/tenon/bazel-out/k8-opt-$1/bin
  local common=external_symbolizer_path=$libs/bin/llvm-symbolizer:allocator_may_return_null=1
  export ASAN_OPTIONS=$common UBSAN_OPTIONS=$common:print_stacktrace=1
  export TSAN_OPTIONS=$common:ignore_noninstrumented_modules=1
  bazel "$2" --config="$1" --repo_env=CC="$clang" --symlink_prefix=/ "${@:3}"
}

# sanitized_pytest ARGS...: Python tests of the sanitized command, which must have been built.
sanitized_pytest() (
  cd "$root"
  TENON_BIN=$sanitized_bin/cli/tenon run_python -m pytest -q -m 'not large and not unsanitized' "$@"
)

sanitize() {
  case ${1:-address} in
    address)
      sanitized address build //cli:tenon
      sanitized address test //tests/...
      sanitized_pytest "${tests_of_files[@]}"
      ;;
    thread)
      sanitized thread test //tests:core_test //tests/api/paddle:all //tests/runtime:all
      ;;
    *) usage ;;
  esac
}

# The tests that read and write files of each kind. What they write seeds the fuzzers.
tests_of_files=(tests/python/test_{caffe_{detection,import,layers},command_line,limits,paddle_files,rules,saved_files,surgery}.py)

gather_seeds() {
  local written
  written=$(mktemp -d)
  sanitized address build //cli:tenon
  sanitized_pytest "${tests_of_files[@]}" --basetemp="$written"
  run_python "$root/fuzz/seeds.py" "$corpus" "$written" "$cache/exported" "$(onnx_tests)" \
    "$root/examples" "$root/formats/profile" "$root/../shared"
  rm -rf "$written"
}

# fuzz [SECONDS] [TARGET...]. The corpus grows from run to run; logs and failing inputs go to out/fuzz.
fuzz() {
  local seconds=${1:-600} targets=("${@:2}") corpus=$cache/fuzz-corpus results=$root/out/fuzz
  [[ $seconds =~ ^[1-9][0-9]*$ ]] || usage
  [[ $# -gt 1 ]] || mapfile -t targets < <(basename -s _fuzzer.cc "$root"/fuzz/*_fuzzer.cc)
  sanitized address build "${targets[@]/#///fuzz:}"
  [[ -d $corpus ]] || gather_seeds
  mkdir -p "$results"
  local target status=0
  local -A jobs
  for target in "${targets[@]}"; do
    "$sanitized_bin/fuzz/$target" "$corpus/$target" -max_total_time="$seconds" -max_len=16384 \
      -timeout=60 -rss_limit_mb=3000 -print_final_stats=1 -artifact_prefix="$results/$target-" \
      &>"$results/$target.log" &
    jobs[$target]=$!
  done
  for target in "${targets[@]}"; do
    if wait "${jobs[$target]}"; then
      say "$target: $(grep DONE "$results/$target.log")"
    else
      say "$target failed: see $results/$target.log"
      status=1
    fi
  done
  return $status
}
