# The compiler and every library that tenon links.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx=15
  - mold
  - llvmdev=22.1.2
  - fmt=12.2
  - nlohmann_json=3.12
  - graphviz=14.1.2
  - doctest=2.5.2
  - cli11=2.7.2
  - libonnx=1.22
  - libprotobuf=7.35.1
  - libhwy=1.4
  - libzip
  - zlib
