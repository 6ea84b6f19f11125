# The libraries that come from conda-forge's packages for aarch64.
channels: [conda-forge, nodefaults]
dependencies:
  - fmt=12.1
  - nlohmann_json=3.12
  - libprotobuf=6.33.5
  - libhwy=1.3
  - zlib
  - zstd
  # What Debian's Graphviz and libzip need. Debian's own builds need a newer glibc than JetPack has.
  - pango
  - libexpat
  - openssl=3
  - bzip2
  - ld_impl_linux-aarch64  # For the text of libstdc++'s licence.
