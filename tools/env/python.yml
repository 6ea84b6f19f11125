# Oracles, exporters and peers, for tests and benchmarks only.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pip
  - pytorch-cpu=2.10
  - torchvision=0.25
  - transformers=4.57
