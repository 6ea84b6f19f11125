#include "runtime/engine/openvino.h"

#include <llvm/ADT/ScopeExit.h>

#include <algorithm>
#include <array>
#include <functional>
#include <tuple>
#include <utility>

#include "runtime/engine/guards.h"
#include "runtime/engine/openvino_api.h"
#include "support/fork.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using openvino::Array, openvino::Ask, openvino::Check, openvino::Owned, openvino::Request,
    openvino::TheApi;
using Reader = std::function<openvino::Model*(const openvino::Core*)>;

constexpr size_t kMaxIdleRequests = 4;

// The properties are variadic arguments, so there is room for a fixed number.
openvino::CompiledModel* Compile(const openvino::Model& model,
                                 const OpenVinoModel::Options& options) {
  constexpr size_t kMaxProperties = 32;
  if (options.properties.size() > kMaxProperties)
    throw InvalidArgument("OpenVINO is given at most {} properties", kMaxProperties);
  std::array<const char*, 2 * kMaxProperties> strings = {};
  size_t count = 0;
  for (const auto& [name, value] : options.properties) {
    strings[count++] = name.c_str();
    strings[count++] = value.c_str();
  }
  openvino::CompiledModel* compiled = nullptr;
  const auto compile = [&](auto... all) {
    return TheApi().core_compile_model(TheApi().core, &model, options.device.c_str(), count,
                                       &compiled, all...);
  };
  Check(std::apply(compile, strings));
  return compiled;
}

void ExpectFitsInt32(const Tensor& tensor) {
  if (tensor.dtype() != DType::kInt64) return;
  const std::span values(tensor.data<int64_t>(), tensor.size());
  const auto wide =
      std::ranges::find_if(values, [](int64_t value) { return !std::in_range<int32_t>(value); });
  if (wide == values.end()) return;
  throw OutOfRange("it is fed {}, and OpenVINO computes integers in 32 bits", *wide)
      .WithHint("Keep the nodes that read such numbers off the engine with --host.");
}

Owned<Array> Lend(const Tensor& tensor, openvino::ElementType type) {
  ExpectFitsInt32(tensor);
  // It wants addresses even for no sizes and no elements.
  static int64_t nothing = 0;
  Ints sizes = tensor.shape();
  const openvino::Shape shape = {tensor.rank(), sizes.empty() ? &nothing : sizes.data()};
  void* const data =
      tensor.size() == 0 ? static_cast<void*>(&nothing) : const_cast<std::byte*>(tensor.bytes());
  return {Ask<Array*>(TheApi().tensor_create_from_host_ptr, type, shape, data),
          TheApi().tensor_free};
}

// It lies in the request's memory, and keeps the request from another run.
Tensor Borrow(const std::shared_ptr<Request>& request, size_t output, DType dtype) {
  const openvino::Api& api = TheApi();
  const Owned<Array> array(
      Ask<Array*>(api.infer_request_get_output_tensor_by_index, request.get(), output),
      api.tensor_free);
  openvino::Shape shape;
  // It takes a scalar's shape for a bad argument.
  const openvino::Status status = api.tensor_get_shape(array.get(), &shape);
  if (status != openvino::kBadArgument) Check(status);
  Ints sizes(shape.sizes, shape.sizes + shape.rank);
  api.shape_free(&shape);
  if (ElementCount(sizes) == 0) return Tensor::Allocate(dtype, std::move(sizes));
  const auto* data = static_cast<std::byte*>(Ask<void*>(api.tensor_data, array.get()));
  return Tensor::Share(dtype, std::move(sizes), {request, data},
                       Ask<size_t>(api.tensor_get_byte_size, array.get()));
}

}  // namespace

struct OpenVinoModel::State {
  // In a forked child it is never destroyed, since that would join threads that are gone.
  static std::shared_ptr<State> Make(const Reader& read, const Options& options) {
    ExpectEnginesUsable();
    return {new State(read, options), [depth = ForkDepth()](const State* state) {
              if (depth == ForkDepth()) delete state;
            }};
  }

  State(const Reader& read, const Options& options) : output_types(options.output_types) {
    const Owned<openvino::Model> model(read(api.core), api.model_free);
    compiled.reset(Compile(*model, options));
    if (Ask<size_t>(api.compiled_model_inputs_size, compiled.get()) != options.input_count ||
        Ask<size_t>(api.compiled_model_outputs_size, compiled.get()) != output_types.size()) {
      throw External("OpenVINO has changed the model's inputs or outputs");
    }
    for (size_t index = 0; index < options.input_count; ++index) {
      const Owned<openvino::Port> port(
          Ask<openvino::Port*>(api.compiled_model_input_by_index, compiled.get(), index),
          api.output_const_port_free);
      input_types.push_back(Ask<openvino::ElementType>(api.port_get_element_type, port.get()));
    }
  }

  Request* TakeRequest() {
    if (const std::lock_guard lock(mutex); !idle.empty()) {
      const llvm::scope_exit drop([&] { idle.pop_back(); });
      return idle.back().release();
    }
    return Ask<Request*>(api.compiled_model_create_infer_request, compiled.get());
  }

  void GiveBack(Request* request) {
    const std::lock_guard lock(mutex);
    idle.emplace_back(request, api.infer_request_free);
    if (idle.size() > kMaxIdleRequests && fork_depth == ForkDepth()) idle.erase(idle.begin());
  }

  const openvino::Api& api = TheApi();
  const int fork_depth = ForkDepth();
  Owned<openvino::CompiledModel> compiled{nullptr, api.compiled_model_free};
  std::vector<openvino::ElementType> input_types;
  std::vector<DType> output_types;
  ForkSafeMutex mutex;
  std::vector<Owned<Request>> idle;
};

const std::string& LoadOpenVino() { return TheApi().version; }

OpenVinoModel::OpenVinoModel(std::shared_ptr<State> state) : state_(std::move(state)) {}

OpenVinoModel OpenVinoModel::FromFile(const std::string& path, const Options& options) {
  const Reader read = [&](const openvino::Core* core) {
    return Ask<openvino::Model*>(TheApi().core_read_model, core, path.c_str(), nullptr);
  };
  return OpenVinoModel(State::Make(read, options));
}

OpenVinoModel OpenVinoModel::FromBytes(std::string_view bytes, const Options& options) {
  const Reader read = [&](const openvino::Core* core) {
    return Ask<openvino::Model*>(TheApi().core_read_model_from_memory_buffer, core, bytes.data(),
                                 bytes.size(), nullptr);
  };
  return OpenVinoModel(State::Make(read, options));
}

std::vector<Datum> OpenVinoModel::Run(std::span<const Datum> inputs) const {
  ExpectEnginesUsable();
  const std::shared_ptr<Request> request(
      state_->TakeRequest(), [state = state_](Request* done) { state->GiveBack(done); });
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Owned<Array> input = Lend(inputs[index].tensor(), state_->input_types[index]);
    Check(state_->api.infer_request_set_input_tensor_by_index(request.get(), index, input.get()));
  }
  Check(state_->api.infer_request_infer(request.get()));
  std::vector<Datum> results;
  results.reserve(state_->output_types.size());
  for (const DType dtype : state_->output_types)
    results.emplace_back(Borrow(request, results.size(), dtype));
  DetachFromInputs(results, inputs);
  return results;
}

}  // namespace tenon
