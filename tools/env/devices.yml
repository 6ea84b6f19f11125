# What stands in for a GPU in tests: OpenCL on the CPU, and the CUDA compiler.
channels: [conda-forge, nodefaults]
dependencies:
  - pocl-cpu=7.1
  - ocl-icd=2.3
  - clblast=1.5.2
  - cuda-nvrtc=13.0.88
