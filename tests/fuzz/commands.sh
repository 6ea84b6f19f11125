# ./dev sanitize and ./dev fuzz. Sourced by ./dev, whose functions it uses.
#
# One build with ASan, UBSan and coverage serves both the tests and the fuzzers.

# Sets $clang to a copy of clang.sh that knows where the toolchain is.
need_clang() {
  need_compiler
  clang=$(prefix_for clang "$root/tools/env/tools.yml" "$root/tools/env/libs.yml")
  mkdir -p "$clang-headers"
  {
    echo '#!/usr/bin/env bash'
    printf 'tools=%q libs=%q cache=%q\n' "$tools" "$libs" "$clang-headers"
    cat "$root/tests/fuzz/clang.sh"
  } >"$clang.$$"
  chmod +x "$clang.$$"
  mv "$clang.$$" "$clang"
}

# sanitized address|thread COMMAND ARGS...: Bazel, in an output base that leaves bazel-bin alone.
# The programs are then in $sanitized_bin.
sanitized() {
  need_clang
  local output_base
  output_base=$tools/share/bazel/sanitized-$(sha256sum <<<"$root" | cut -c1-12)
  sanitized_bin=$output_base/execroot/tenon/bazel-out/${machine/x86_64/k8}-opt-$1/bin
  # The usual exit status, 1, is also that of a refusal that a test expects.
  local common=external_symbolizer_path=$libs/bin/llvm-symbolizer:allocator_may_return_null=1:exitcode=99
  # libprotobuf is not instrumented, so the marks that its headers put on lists go stale.
  export ASAN_OPTIONS=$common:detect_container_overflow=0:suppressions=$root/tests/fuzz/asan.supp
  export UBSAN_OPTIONS=$common:print_stacktrace=1
  export LSAN_OPTIONS=suppressions=$root/tests/fuzz/lsan.supp:print_suppressions=0
  export TSAN_OPTIONS=$common:suppressions=$root/tests/fuzz/tsan.supp
  # The sanitizers call dlopen in libtenon.so's stead, and so without its search path.
  local loader=()
  [[ $2 != test ]] || loader=(--test_env=LD_LIBRARY_PATH="$libs/lib:$devices/lib")
  bazel "$2" "${loader[@]}" --config="$1" --repo_env=CC="$clang" --symlink_prefix=/ "${@:3}"
}

# The tests that read and write files of each kind. What they write seeds the fuzzers.
tests_of_files=(tests/python/test_{caffe_{detection,import,layers},command_line,limits,paddle_files,rules,saved_files,surgery}.py)

# sanitized_pytest ARGS...: Python tests of the sanitized command.
sanitized_pytest() (
  sanitized address build //cli:tenon //examples/apollo:all
  cd "$root"
  TENON_BIN=$sanitized_bin/cli/tenon TENON_EXAMPLES=$sanitized_bin/examples \
    run_python -m pytest -q -m 'not large and not unsanitized' "$@"
)

sanitize() {
  case ${1:-address} in
    address)
      sanitized address test //tests/...
      sanitized_pytest "${tests_of_files[@]}"
      ;;
    thread)
      sanitized thread test //tests:core_test //tests/api/paddle:all //tests/runtime:all
      ;;
    *) usage ;;
  esac
}

gather_seeds() {
  local written
  written=$(mktemp -d)
  sanitized_pytest "${tests_of_files[@]}" --basetemp="$written"
  run_python "$root/tests/fuzz/seeds.py" "$corpus" "$written" "$cache/exported" "$(onnx_tests)" \
    "$root/examples" "$root/formats/profile" "$root/../shared"
  rm -rf "$written"
}

# fuzz [SECONDS] [TARGET...]. The corpus grows from run to run; logs and failing inputs go to out/fuzz.
fuzz() {
  local seconds=${1:-600} targets=("${@:2}") corpus=$cache/fuzz-corpus results=$root/out/fuzz
  [[ $seconds =~ ^[1-9][0-9]*$ ]] || usage
  [[ $# -gt 1 ]] || mapfile -t targets < <(basename -s _fuzzer.cc "$root"/tests/fuzz/*_fuzzer.cc)
  sanitized address build "${targets[@]/#///tests/fuzz:}"
  [[ -d $corpus ]] || gather_seeds
  mkdir -p "$results"
  local target status=0
  local -A jobs
  for target in "${targets[@]}"; do
    "$sanitized_bin/tests/fuzz/$target" "$corpus/$target" -max_total_time="$seconds" -max_len=16384 \
      -timeout=60 -rss_limit_mb=3000 -entropic_scale_per_exec_time=1 -print_final_stats=1 \
      -artifact_prefix="$results/$target-" \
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
