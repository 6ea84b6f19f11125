// A user's library of custom operators for ONNX Runtime. `my.Twice` doubles a float32 tensor.
#include <onnxruntime/core/session/onnxruntime_c_api.h>

#include <cstdlib>

namespace {

const OrtApi* api = nullptr;

void Check(const OrtStatus* status) {
  if (status) std::abort();
}

void Twice(void* /*kernel*/, OrtKernelContext* context) {
  const OrtValue* input = nullptr;
  OrtTensorTypeAndShapeInfo* info = nullptr;
  size_t rank = 0, count = 0;
  int64_t shape[8] = {};
  Check(api->KernelContext_GetInput(context, 0, &input));
  Check(api->GetTensorTypeAndShape(input, &info));
  Check(api->GetDimensionsCount(info, &rank));
  Check(api->GetDimensions(info, shape, 8));
  Check(api->GetTensorShapeElementCount(info, &count));
  api->ReleaseTensorTypeAndShapeInfo(info);

  OrtValue* output = nullptr;
  void *from = nullptr, *to = nullptr;
  Check(api->KernelContext_GetOutput(context, 0, shape, rank, &output));
  Check(api->GetTensorMutableData(const_cast<OrtValue*>(input), &from));
  Check(api->GetTensorMutableData(output, &to));
  for (size_t i = 0; i < count; ++i) static_cast<float*>(to)[i] = 2 * static_cast<float*>(from)[i];
}

}  // namespace

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  static OrtCustomOp op = {};
  op.version = 8;
  op.CreateKernel = [](auto...) -> void* { return &op; };
  op.GetName = [](auto...) { return "Twice"; };
  op.GetExecutionProviderType = [](auto...) -> const char* { return nullptr; };
  op.GetInputType = op.GetOutputType = [](auto...) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
  op.GetInputTypeCount = op.GetOutputTypeCount = [](auto...) { return size_t{1}; };
  op.GetInputCharacteristic =
      op.GetOutputCharacteristic = [](auto...) { return INPUT_OUTPUT_REQUIRED; };
  op.KernelCompute = Twice;
  op.KernelDestroy = [](auto...) {};

  api = base->GetApi(17);
  OrtCustomOpDomain* domain = nullptr;
  Check(api->CreateCustomOpDomain("my", &domain));
  Check(api->CustomOpDomain_Add(domain, &op));
  return api->AddCustomOpDomain(options, domain);
}
