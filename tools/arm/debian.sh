# Unpacks Debian's packages into a folder. It needs apt and Debian's keys, but not root, and leaves
# the machine's own packages alone.

# unpack_debs LIST FOLDER: each package in a folder of its own name, without its dependencies.
unpack_debs() (
  keys=/usr/share/keyrings/debian-archive-keyring.gpg
  if ! command -v apt-get >/dev/null || [[ ! -e $keys ]]; then
    say "./dev arm needs apt-get, and the package debian-archive-keyring."
    exit 1
  fi
  apt=$cache/arm-apt
  mkdir -p "$apt/lists/partial" "$2"
  printf "deb [signed-by=$keys] http://deb.debian.org/%s main\n" \
    "debian bookworm" "debian-security bookworm-security" "debian trixie" >"$apt/sources.list"
  cat >"$apt/apt.conf" <<TEXT
Dir { State "$apt"; State::status "/dev/null"; Cache "$apt"; };
Dir::Etc { sourcelist "$apt/sources.list"; sourceparts "/dev/null"; preferences "/dev/null"; preferencesparts "/dev/null"; };
APT { Architectures:: "arm64"; Default-Release "/^bookworm(-security)?$/"; Sandbox::User "$(id -un)"; };
Acquire::Languages "none";
#clear APT::Update;
TEXT
  cd "$2"
  flock "$apt" apt-get -qq -c "$apt/apt.conf" update
  grep -v '^#' "$1" | xargs flock "$apt" apt-get -qq -c "$apt/apt.conf" download
  for deb in *.deb; do
    dpkg-deb --raw-extract "$deb" "${deb%%_*}"
    rm "$deb"
  done
)
