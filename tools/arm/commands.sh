# Turns ./dev into ./dev arm, which cross-compiles for aarch64 and runs programs under an emulator.
# Sourced by ./dev, whose variables and functions it replaces.

if [[ $machine == aarch64 ]]; then
  say "this machine is aarch64 already, so leave out 'arm'."
  exit 2
fi
case ${1:-} in demo | build | tenon | test | dist | bazel | run | c++) ;; *) usage ;; esac

source "$root/tools/arm/setup.sh"

machine=aarch64
runner=("$emulator/run")
output_base=$tools/share/bazel/arm-$(sha256sum <<<"$root" | cut -c1-12)
bin=$output_base/execroot/tenon/bazel-out/aarch64-opt/bin
dist=$root/dist/tenon-aarch64
more_flags=(--symlink_prefix=/ --run_under="$devices/run" --test_env=QEMU_CPU --test_timeout=3600)
unset TENON_BIN
export TENON_LDD=$emulator/ldd
# It has the instructions of a Jetson Orin that matter here: dot products, and no bfloat16.
export QEMU_CPU=${QEMU_CPU:-cortex-a76}

# The C++ tests alone. The arguments are Bazel's targets and flags.
run_tests() {
  need_compiler
  need_python
  [[ " $*" == *\ [!-]* ]] || set -- "$@" //tests/...
  results=$(mktemp -d)
  trap 'rm -rf "$results"' EXIT
  local outcome=--passed
  bazel test --build_tests_only --build_event_json_file="$results/bazel.json" "$@" || outcome=--failed
  "$python/bin/python" "$root/tools/tally.py" "$results" $outcome "C++ tests"
}

case $1 in
  test | bazel)
    need_libraries
    need_opencl
    ;;
  run)
    need_libraries
    exec "$runner" "${@:2}"
    ;;
  c++)
    need_libraries
    exec "${binutils}g++" "${@:2}"
    ;;
esac
