# Installs what cross-compiles for aarch64, and points ./dev's $libs and $devices at it. The new
# $libs has the layout of the native one, so the build does not know the difference.

source "$root/tools/arm/debian.sh"

recipe=$root/tools/arm
cross=$(prefix_for arm-tools "$recipe/tools.yml")
emulator=$(prefix_for arm-emulator "$recipe/emulator.txt")
onnx=$(grep '^onnx==' "$root/tools/env/requirements.txt")
libs=$(prefix_for arm-libs "$recipe"/{tools.yml,emulator.txt,libs.yml,libs.txt} <(echo "$onnx"))
devices=$(prefix_for arm-opencl "$recipe"/{tools.yml,emulator.txt,opencl.txt})
binutils=$cross/bin/aarch64-conda-linux-gnu-
sysroot=$cross/aarch64-conda-linux-gnu/sysroot

# script FILE COMMAND...: a program that runs COMMAND with its own arguments appended.
script() {
  printf '#!/bin/bash\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$1"
  chmod +x "$1"
}

# record NAME VERSION LICENCE HOME TEXT FILE...: what tools/conda.py would know of a conda package.
record() {
  local info=$libs/share/origins/$1/info files
  mkdir -p "$info/licenses"
  cp "$5" "$info/licenses"
  echo "{\"home\": \"$4\"}" >"$info/about.json"
  files=$(printf '"%s",' "${@:6}")
  printf '{"name": "%s", "version": "%s", "license": "%s", "link": {"source": "%s"}, "files": [%s]}' \
    "$1" "$2" "$3" "${info%/info}" "${files%,}" >"$libs/conda-meta/$1-$2-0.json"
}

make_emulator() {
  unpack_debs "$recipe/emulator.txt" "$emulator/debs"
  mkdir -p "$emulator/root/lib"
  mv "$emulator/debs/qemu-user/usr/bin/qemu-aarch64" "$emulator"
  cp -a "$emulator"/debs/lib*/lib/* "$emulator/root/lib"
  rm -rf "$emulator/debs"
  script "$emulator/run" "$emulator/qemu-aarch64" -L "$emulator/root"
  script "$emulator/ldd" "$emulator/run" -E LD_TRACE_LOADED_OBJECTS=1 "$emulator/root/lib/ld-linux-aarch64.so.1"
}

add_tools() {
  mv "$libs/bin" "$libs/emulated"
  mkdir "$libs/bin"
  script "$libs/bin/protoc" "$emulator/run" "$libs/emulated/protoc"
  ln -s "$cross/bin/ld.mold" "$libs/bin"
  script "$libs/bin/gcc-ar" "${binutils}gcc-ar"
  printf '*link:\n+ -L %s -rpath %s -rpath-link %s --disable-new-dtags\n' "$libs"/lib{,,} >"$libs/specs"
  # Warnings are judged by the native compiler, which is of another version.
  printf '\n*cc1plus:\n+ -Wno-error\n' >>"$libs/specs"
  for name in gcc g++; do
    script "$libs/bin/$name" "$binutils$name" -specs="$libs/specs" -B "$libs/bin" -isystem "$libs/include"
  done
  cp -a "$cross"/include/{CLI,doctest} "$libs/include"
  cp "$cross"/conda-meta/cli11-* "$libs/conda-meta"
}

add_debian_libraries() (
  unpack_debs "$recipe/libs.txt" "$libs/debs"
  cd "$libs/debs"
  cp -a llvm-*/usr/include/llvm-*/llvm{,-c} lib*-dev/usr/include/* "$libs/include"
  cp llvm-*/usr/lib/llvm-*/lib/libLLVM{Support,Demangle}.a "$libs/lib"
  for package in *; do
    folder=$package/usr/lib/aarch64-linux-gnu files=()
    if [[ -d $folder ]]; then
      # The compiler's C library has only the older version of hypot.
      find "$folder" -type f -name '*.so.*' -exec "$packing/bin/patchelf" --clear-symbol-version hypot {} \; \
        -exec "$packing/bin/patchelf" --force-rpath --set-rpath "$libs/lib" {} \;
      mapfile -t files < <(find "$folder" ! -type d -printf 'lib/%P\n')
      cp -a "$folder"/* "$libs/lib"
    fi
    record "$package" "$(sed -n 's/^Version: //p' "$package/DEBIAN/control")" "See its folder" \
      "https://packages.debian.org/bookworm/$package" "$package/usr/share/doc/$package/copyright" "${files[@]}"
  done
  # Graphviz writes the index of those of its plugins that load.
  "$emulator/run" -E LD_LIBRARY_PATH="$libs/lib" libgvc6/usr/sbin/libgvc6-config-update -c 2>/dev/null
  rm -rf "$libs/debs"
)

# Debian's LLVM calls one function of glibc 2.36, which JetPack does not have.
add_arc4random() {
  "$libs/bin/gcc" -c -fPIC -fvisibility=hidden -include sys/random.h -xc - -o "$libs/arc4random.o" \
    <<<'unsigned arc4random(void) { unsigned r = 0; getrandom(&r, sizeof r, 0); return r; }'
  "$libs/bin/gcc-ar" rs "$libs/lib/libLLVMSupport.a" "$libs/arc4random.o"
}

# As conda-forge builds it: two libraries, on the full protobuf. Only the classes that
# read and write models are worth optimising.
add_libonnx() (
  mkdir "$libs/onnx"
  cd "$libs/onnx"
  "$packing/bin/python" -m pip download --quiet --no-deps --no-binary onnx "$onnx"
  tar -xf onnx-*.tar.gz --strip-components=1
  schemas=(onnx/onnx-{ml,operators-ml,data}.proto)
  sed -i /LITE_RUNTIME/d "${schemas[@]}"
  "$libs/bin/protoc" --cpp_out=. "${schemas[@]}"
  find onnx -name '*.h' -exec cp --parents -t "$libs/include" {} +
  cxx=("$libs/bin/g++" -std=c++20 -fPIC -w -DNDEBUG -DONNX_ML=1 -DONNX_NAMESPACE=onnx -I.)
  "${cxx[@]}" -shared -O1 onnx/*.pb.cc -o "$libs/lib/libonnx_proto.so" \
    -fuse-ld=mold -Wl,--as-needed "$libs"/lib/lib{protobuf,absl_*}.so
  printf '#include <onnx/defs/%s.h>\n' schema function >common.h
  "${cxx[@]}" -c common.h
  find onnx -name '*.cc' ! -name '*.pb.cc' ! -name 'cpp2py*' ! -path '*/test/*' |
    xargs -P "$(nproc)" -I{} "${cxx[@]}" -include common.h -c {} -o {}.o
  find onnx -name '*.o' | xargs "${cxx[@]}" -shared -o "$libs/lib/libonnx.so" \
    -fuse-ld=mold -Wl,--as-needed,-z,defs -lonnx_proto "$libs"/lib/lib{protobuf,absl_*}.so
  record libonnx "${onnx#*==}" Apache-2.0 https://pypi.org/project/onnx LICENSE lib/libonnx{,_proto}.so
  rm -rf "$libs/onnx"
)

make_libs() {
  CONDA_SUBDIR=linux-aarch64 CONDA_OVERRIDE_GLIBC=2.34 create "$libs" "$recipe/libs.yml"
  add_tools
  add_debian_libraries
  add_arc4random
  add_libonnx
}

# The emulator's system again, with OpenCL. PoCL finds its files beside its library's real path,
# and links each kernel with the `ld` on the path.
make_opencl() {
  unpack_debs "$recipe/opencl.txt" "$devices/debs"
  rm -r "$devices"/debs/*/DEBIAN
  cp -a "$emulator"/root/* "$devices"/debs/*/* "$devices"
  rm -r "$devices/debs"
  mkdir "$devices/bin"
  script "$devices/bin/ld" "${binutils}ld" --sysroot="$sysroot" -L "$sysroot/usr/lib64" \
    -L "$cross"/lib/gcc/aarch64-*/*/ -L "${sysroot%/*}/lib"
  script "$devices/run" bash -c 'PATH=$0:$PATH exec "$@"' "$devices/bin" "$emulator/qemu-aarch64" -L "$devices" \
    -E LD_LIBRARY_PATH="$devices/usr/lib/aarch64-linux-gnu" -E POCL_CACHE_DIR="$devices/kernels"
}

need_opencl() { once "$devices" tools/arm/opencl.txt make_opencl; }

need_libraries() {
  install "$packing" "$root/tools/env/packing.yml"
  install "$cross" "$recipe/tools.yml"
  once "$emulator" tools/arm/emulator.txt make_emulator
  once "$libs" "the libraries for aarch64" make_libs
}
