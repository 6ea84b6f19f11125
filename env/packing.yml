# For making programs and libraries relocatable.
channels: [conda-forge, nodefaults]
dependencies:
  - patchelf=0.19
