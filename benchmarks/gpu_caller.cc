// Uses a predictor as an application does, in the two ways that the `tenon` command does not.
//
//   gpu_caller decode|capture MODEL TARGET PRECISION INPUTS.npz OUTPUTS.npz
//
// decode   Runs a step for each N of the inputs "NAME@N", and feeds each output "present..." back
//          as "past...". The outputs are "NAME@N" too.
// capture  Captures a run on its own CUDA stream, and launches the graph. A bad index in the input
//          "input_ids" must then be reported, and must not spoil the next launch.
#include <cuda.h>

#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "api/predictor.h"
#include "backends/gpu/cuda/nvidia_libraries.h"
#include "formats/npz/npz.h"
#include "runtime/program.h"
#include "support/make_error.h"

// Calls the driver, and throws if that fails. <cuda.h> renames a function to its present version.
#define CU(function, ...) Call<decltype(function)>(QUOTED(function), __VA_ARGS__)
#define QUOTED(function) #function

namespace tenon {
namespace {

template <typename Function, typename... Arguments>
void Call(const char* name, Arguments... arguments) {
  static const SharedLibrary kDriver = cuda::LoadNvidiaLibrary("the driver", {"libcuda.so.1"});
  Function* function = nullptr;
  kDriver.Bind(function, name);
  if (const int result = function(arguments...)) throw External("{} gives error {}", name, result);
}

NamedTensors Decode(Predictor& predictor, const NamedTensors& steps) {
  const std::string present = "present";
  NamedTensors inputs, results;
  for (int step = 0;; ++step) {
    bool fed = false;
    for (const std::string& name : predictor.GetInputNames()) {
      const auto given = steps.find(Format("{}@{}", name, step));
      if (given == steps.end()) continue;
      inputs[name] = given->second;
      fed = true;
    }
    if (!fed) return results;
    for (const auto& [name, output] : predictor.Run(inputs)) {
      results[Format("{}@{}", name, step)] = output.Copy();
      if (name.starts_with(present)) inputs["past" + name.substr(present.size())] = output;
    }
  }
}

void ExpectOutOfRange(Predictor& predictor) {
  try {
    predictor.Wait();
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::kOutOfRange) throw;
    if (!predictor.GetOutputHandle(predictor.GetOutputNames()[0])->on_device()) return;
    throw External("the outputs of a run that failed are still offered");
  }
  throw External("an index out of range was not reported");
}

NamedTensors Capture(Predictor& predictor, const NamedTensors& inputs) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CU(cuDeviceGet, &device, 0);
  CU(cuDevicePrimaryCtxRetain, &context, device);
  CU(cuCtxPushCurrent, context);
  CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  predictor.SetStream(stream);

  // The inputs are zeros until the graph is made, so only its launch can give the right outputs.
  std::map<std::string, CUdeviceptr> addresses;
  for (const auto& [name, input] : inputs) {
    CU(cuMemAlloc, &addresses[name], input.byte_size());
    CU(cuMemsetD8Async, addresses[name], 0, input.byte_size(), stream);
    predictor.GetInputHandle(name)->ShareDeviceData(input.shape(),
                                                    reinterpret_cast<void*>(addresses[name]));
  }
  predictor.Run();
  CUgraph graph = nullptr;
  CUgraphExec instance = nullptr;
  CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  predictor.Run();
  CU(cuStreamEndCapture, stream, &graph);
  CU(cuGraphInstantiateWithFlags, &instance, graph, 0);

  NamedTensors outputs;
  for (const std::string& name : predictor.GetOutputNames()) {
    const auto output = predictor.GetOutputHandle(name);
    if (!output->on_device()) throw External("the output '{}' is not on the device", name);
    outputs[name] = Tensor::Allocate(output->type(), output->shape());
    addresses[name] = reinterpret_cast<CUdeviceptr>(output->device_data());
  }
  if (const auto ids = inputs.find("input_ids"); ids != inputs.end()) {
    CU(cuMemsetD8Async, addresses[ids->first], 1, ids->second.byte_size(), stream);
    CU(cuGraphLaunch, instance, stream);
    ExpectOutOfRange(predictor);
  }
  for (const auto& [name, input] : inputs)
    CU(cuMemcpyHtoDAsync, addresses[name], input.bytes(), input.byte_size(), stream);
  CU(cuGraphLaunch, instance, stream);
  for (auto& [name, output] : outputs)
    CU(cuMemcpyDtoHAsync, output.mutable_bytes(), addresses[name], output.byte_size(), stream);
  predictor.Wait();
  CU(cuGraphExecDestroy, instance);
  CU(cuGraphDestroy, graph);
  return outputs;
}

void Main(const std::vector<std::string>& words) {
  if (words.size() != 6 || (words[0] != "decode" && words[0] != "capture"))
    throw InvalidArgument("usage: gpu_caller decode|capture MODEL TARGET PRECISION INPUTS OUTPUTS");
  Config config(words[1]);
  config.SetTarget(words[2]);
  config.settings().precision = words[3];
  config.logger().SetLevel(LogLevel::kInfo);
  const std::shared_ptr<Predictor> predictor = CreatePredictor(config);
  for (const Fallback& fallback : predictor->program().fallbacks())
    throw Unimplemented("{} '{}' runs on the host: {}", fallback.op, fallback.node,
                        fallback.reason);
  WriteNpz(words[5], (words[0] == "decode" ? Decode : Capture)(*predictor, ReadNpz(words[4])));
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) try {
  tenon::Main({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
