#!/bin/bash
# tidy.sh CLANG_TIDY SOURCE HEADERS UNUSED FLAGS...
#
# Lints SOURCE, and writes to UNUSED the inputs that it did not read: the file HEADERS, and those of
# the headers listed there that SOURCE does not include.
set -euo pipefail
tidy=$1 source=$2 headers=$3 unused=$4
trap 'rm -f "$unused.d"' EXIT

findings=$("$tidy" --quiet "$source" -- "${@:5}" "-Wp,-MD,$unused.d" 2>&1) || {
  echo "$findings"
  exit 1
}
tr -s ' \\' '\n' <"$unused.d" | sed 's|^\./||' | {
  echo "$headers"
  grep -vxFf - "$headers" || true
} >"$unused"
