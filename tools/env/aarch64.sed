# How the lists in this folder differ on aarch64, for which some packages are not built.
/^  - clblast=/d
/^onnxruntime-ep-openvino=/d
/^tensorrt-rtx-/d
s/^onnxruntime-genai=.*/onnxruntime-genai==0.14.0/
s/^paddlepaddle=.*/paddlepaddle==3.2.2/
