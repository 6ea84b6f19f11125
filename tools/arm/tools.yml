# The cross-compiler, and the libraries that are only headers. The C library is older than JetPack's.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx_impl_linux-aarch64=15.2
  - sysroot_linux-aarch64=2.34
  - mold
  - cli11=2.7.2
  - doctest=2.5.2
