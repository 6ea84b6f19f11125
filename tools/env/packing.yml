# For making programs and libraries relocatable, and packages of them.
channels: [conda-forge, nodefaults]
dependencies:
  - patchelf=0.19
  - python=3.12
  - pip
