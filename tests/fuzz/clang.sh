# The sanitizers' compiler: the clang in $tools, with GCC's headers and libraries from $libs.
#
# The library headers that most files include take half the time of an unoptimised compilation, so
# they are precompiled into $cache, once for each set of flags.
set -euo pipefail

target=$HOSTTYPE-conda-linux-gnu
clang=("$tools/bin/clang-22" -Qunused-arguments --target="$target" --gcc-toolchain="$libs"
  --sysroot="$libs/$target/sysroot" -isystem "$libs/include")
# Drops the flags that only GCC knows.
export CCC_OVERRIDE_OPTIONS='#x-fsched-pressure x-fno-tree-coalesce-vars'

if [[ " $* " != *" -MF "* ]]; then
  exec "${clang[@]}" -B"$libs/bin" -L"$libs/lib" -Wl,-rpath,"$libs/lib" "$@"
fi

flags=()
for flag; do
  [[ $flag == -[DUOfms]* && $flag != -frandom-seed=* ]] && flags+=("$flag")
done
header=$cache/$(sha256sum <<<"${flags[*]}" | cut -c1-12).pch
if [[ ! -e $header ]]; then
  common=(algorithm array atomic cmath cstring functional map memory mutex numeric optional set span
    string unordered_map unordered_set variant vector fmt/base.h llvm/ADT/{DenseSet,STLExtras,SmallVector}.h)
  "${clang[@]}" "${flags[@]}" -w -fpch-instantiate-templates "${common[@]/#/-include}" \
    -xc++-header "$libs/include/llvm/ADT/StringRef.h" -o "$header.$$"
  mv -n "$header.$$" "$header"
  rm -f "$header.$$"
fi
exec "${clang[@]}" -include-pch "$header" "$@"
