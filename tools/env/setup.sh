# Installs the toolchain on first use. Sourced by ./dev, with $root set to the checkout.
#
# Each prefix lives in the user's cache folder under a hash of the files that describe it, so a
# fresh clone reuses it, and with it Bazel's disk cache.

cache=${TENON_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tenon}

machine=$(uname -m)
differences=$root/tools/env/$machine.sed
[[ -e $differences ]] || differences=/dev/null

say() { echo "dev: $*" >&2; }

# prefix_for NAME FILE...
prefix_for() { echo "$cache/$1-$(cat "${@:2}" "$differences" | sha256sum | cut -c1-12)"; }

tools=$(prefix_for tools "$root/tools/env/tools.yml")
libs=$(prefix_for libs "$root/tools/env/libs.yml")
headers=$(prefix_for headers "$root/tools/env/device_headers.txt")
devices=$(prefix_for devices "$root/tools/env/devices.yml")
packing=$(prefix_for packing "$root/tools/env/packing.yml")
python=$(prefix_for python "$root/tools/env/python.yml" "$root/tools/env/requirements.txt")
binutils=$libs/bin/$machine-conda-linux-gnu-

# once PREFIX WHAT COMMAND...: has COMMAND make PREFIX. An interrupted install is started afresh.
once() {
  [[ -e $1/.installed ]] && return
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $1/.installed ]] && exit
    say "installing $2 into $1"
    rm -rf "$1"
    "${@:3}" >&2
    touch "$1/.installed"
  ) 9>"$1.lock"
}

# create PREFIX ENVIRONMENT_FILE [REQUIREMENTS_FILE]. A .txt file lists packages to install without
# their dependencies.
create() {
  local conda command=(env create) list=$1.${2##*/}
  conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    say "micromamba, mamba or conda is needed to install the toolchain."
    say "See https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
    exit 1
  }
  [[ $2 == *.txt ]] && command=(create --no-deps --override-channels --channel conda-forge)
  sed -f "$differences" "$2" >"$list"
  "$conda" "${command[@]}" --yes --quiet --prefix "$1" --file "$list"
  rm "$list"
  [[ $# -eq 2 ]] || "$1/bin/python" -m pip install --quiet --requirement <(sed -f "$differences" "$3")
}

install() { once "$1" "${2#"$root"/}" create "$@"; }

need_libraries() {
  install "$libs" "$root/tools/env/libs.yml"
  install "$devices" "$root/tools/env/devices.yml"
}

need_compiler() {
  install "$tools" "$root/tools/env/tools.yml"
  # Headers suit every processor, and some of these are packaged for only one.
  CONDA_SUBDIR=linux-64 install "$headers" "$root/tools/env/device_headers.txt"
  need_libraries
}

need_python() { install "$python" "$root/tools/env/python.yml" "$root/tools/env/requirements.txt"; }

ray=$(prefix_for ray "$root/tools/env/ray.yml")
need_ray() { install "$ray" "$root/tools/env/ray.yml"; }

# need_binding VERSION: sets $binding to a prefix with that Python's headers and nanobind. The
# user's own Python may have no headers, or ones that only the system's compiler can read.
need_binding() {
  local nanobind
  nanobind=$(grep '^nanobind==' "$root/tools/env/requirements.txt")
  binding=$cache/binding-$1-${nanobind#*==}
  echo "{channels: [conda-forge, nodefaults], dependencies: [python=$1, pip]}" >"$binding.yml"
  install "$binding" "$binding.yml" <(echo "$nanobind")
}
