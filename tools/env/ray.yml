# Ray, for the tests of its examples. They add tenon from its wheel.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pip
  - pip:
      - ml_dtypes==0.7.0
      - onnx==1.22.0
      - ray[data,serve]==2.60.1
