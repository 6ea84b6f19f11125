// cuDNN's backend API, as an interpreter of the graph that it is given. Every graph has three
// engines: Winograd's, one on tensor cores, and a plain one. As in the real library, they compile a
// kernel if the graph is dynamic, or has a matrix product or a select.
#include <cudnn_graph.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/backends/cuda/mock/mock.h"

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  cudaStream_t stream = nullptr;
};

using mock::Require;

namespace {

using Ints = std::vector<int64_t>;

enum Engine : std::uint8_t { kWinograd, kTensorCores, kPlain, kEngineCount };
constexpr int64_t kWorkspaceBytes = 512, kTileSize = 3;

struct Descriptor;
using Handle = std::shared_ptr<Descriptor>;

struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  // Floats are held by their bits.
  std::map<int, Ints> numbers = {};
  std::map<int, std::vector<Handle>> parts = {};

  const Ints& List(int name) const {
    Require(numbers.contains(name), "a required attribute is set");
    return numbers.at(name);
  }
  int64_t Number(int name) const { return List(name)[0]; }
  bool Flag(int name) const { return numbers.contains(name) && Number(name) != 0; }
  const Descriptor& Part(int name) const {
    Require(parts.contains(name), "a required descriptor is set");
    return *parts.at(name)[0];
  }
};

Handle& Of(const void* handle) { return *static_cast<Handle*>(const_cast<void*>(handle)); }

size_t Width(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN || type == CUDNN_TYPE_CHAR) return 1;
  return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE ? 8
                                                                                              : 4;
}

// Calls `visit` on each index of `sizes`, in row-major order.
template <typename Visit>
void ForEach(const Ints& sizes, const Visit& visit) {
  for (Ints at(sizes.size());;) {
    visit(at);
    size_t axis = sizes.size();
    while (axis > 0 && ++at[axis - 1] == sizes[axis - 1]) at[--axis] = 0;
    if (axis == 0) return;
  }
}

// A dense array. An axis of size 1 is broadcast.
struct Array {
  Ints sizes;
  std::vector<double> values = {};

  double& operator[](const Ints& at) {
    int64_t offset = 0;
    for (size_t i = 0; i < sizes.size(); ++i) offset = offset * sizes[i] + (sizes[i] > 1) * at[i];
    return values[offset];
  }
};

class Interpreter {
 public:
  // The addresses are by uid, and by-value tensors are read now.
  Interpreter(const Descriptor& graph, const Descriptor& pack, bool on_tensor_cores)
      : operations_(graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)),
        on_tensor_cores_(on_tensor_cores) {
    const Ints& uids = pack.List(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    for (size_t i = 0; i < uids.size(); ++i) {
      addresses_[uids[i]] =
          reinterpret_cast<const void*>(pack.List(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(i));
    }
    for (const Handle& operation : operations_) {
      for (const auto& [name, parts] : operation->parts) {
        if (!parts[0]->Flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) continue;
        arrays_[Uid(*parts[0])] = {parts[0]->List(CUDNN_ATTR_TENSOR_DIMENSIONS),
                                   {*static_cast<const float*>(addresses_.at(Uid(*parts[0])))}};
      }
    }
  }

  void Run() {
    for (const Handle& operation : operations_) {
      if (operation->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
        Pointwise(*operation);
      } else if (operation->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
        Multiply(*operation);
      } else if (operation->type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
        Reduce(*operation);
      } else {
        Convolve(*operation);
      }
    }
  }

 private:
  static int64_t Uid(const Descriptor& tensor) {
    return tensor.Number(CUDNN_ATTR_TENSOR_UNIQUE_ID);
  }

  static mock::Element Type(const Descriptor& tensor) {
    const int64_t type = tensor.Number(CUDNN_ATTR_TENSOR_DATA_TYPE);
    return type == CUDNN_DATA_FLOAT  ? mock::Element::kFloat32
           : type == CUDNN_DATA_HALF ? mock::Element::kFloat16
                                     : mock::Element::kBFloat16;
  }

  // Calls `visit` with the tensor's bytes, and the place in them of each element in turn.
  template <typename Visit>
  void InMemory(const Descriptor& tensor, const Visit& visit) {
    const Ints &sizes = tensor.List(CUDNN_ATTR_TENSOR_DIMENSIONS),
               &strides = tensor.List(CUDNN_ATTR_TENSOR_STRIDES);
    const void* const address = addresses_.at(Uid(tensor));
    Require(
        reinterpret_cast<int64_t>(address) % tensor.Number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0,
        "a tensor is aligned as promised");
    int64_t last = 0;
    for (size_t i = 0; i < sizes.size(); ++i) {
      Require(strides[i] > 0, "strides are positive");
      last += (sizes[i] - 1) * strides[i];
    }
    char* const bytes = mock::Host(address, (last + 1) * mock::Width(Type(tensor)));
    ForEach(sizes, [&](const Ints& at) {
      int64_t offset = 0;
      for (size_t i = 0; i < at.size(); ++i) offset += at[i] * strides[i];
      visit(bytes, offset);
    });
  }

  Array& In(const Descriptor& tensor) {
    const auto [entry, is_new] =
        arrays_.try_emplace(Uid(tensor), tensor.List(CUDNN_ATTR_TENSOR_DIMENSIONS));
    Array& array = entry->second;
    if (!is_new) return array;
    InMemory(tensor, [&](const char* bytes, int64_t offset) {
      array.values.push_back(Load(Type(tensor), bytes, offset));
    });
    return array;
  }

  // Tensor cores round float32.
  Array& Factor(const Descriptor& tensor) {
    Array& array = In(tensor);
    if (on_tensor_cores_ && Type(tensor) == mock::Element::kFloat32) {
      std::ranges::transform(array.values, array.values.begin(), mock::RoundedToTf32);
    }
    return array;
  }

  template <typename Element>
  void Out(const Descriptor& tensor, const Element& element) {
    Array array = {tensor.List(CUDNN_ATTR_TENSOR_DIMENSIONS)};
    ForEach(array.sizes, [&](const Ints& at) { array.values.push_back(element(at)); });
    if (!tensor.Flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) {
      size_t next = 0;
      InMemory(tensor, [&](char* bytes, int64_t offset) {
        Store(Type(tensor), bytes, offset, mock::Spoiled(array.values[next++]));
      });
    }
    arrays_[Uid(tensor)] = std::move(array);
  }

  void Pointwise(const Descriptor& op) {
    const int64_t mode =
        op.Part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR).Number(CUDNN_ATTR_POINTWISE_MODE);
    Array& x = In(op.Part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
    Out(op.Part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC), [&](const Ints& at) {
      if (mode == CUDNN_POINTWISE_RELU_FWD) return mock::Relu(x[at]);
      if (mode == CUDNN_POINTWISE_EXP) return std::exp(x[at]);
      if (mode == CUDNN_POINTWISE_LOG) return std::log(x[at]);
      const double b = In(op.Part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC))[at];
      if (mode == CUDNN_POINTWISE_CMP_LT) return x[at] < b ? 1.0 : 0.0;
      if (mode == CUDNN_POINTWISE_BINARY_SELECT) {
        return In(op.Part(CUDNN_ATTR_OPERATION_POINTWISE_TDESC))[at] != 0 ? x[at] : b;
      }
      if (mode == CUDNN_POINTWISE_MUL) return x[at] * b;
      if (mode == CUDNN_POINTWISE_DIV) return x[at] / b;
      Require(mode == CUDNN_POINTWISE_ADD || mode == CUDNN_POINTWISE_SUB, "the mock has the mode");
      return double{static_cast<float>(mode == CUDNN_POINTWISE_ADD ? x[at] + b : x[at] - b)};
    });
  }

  // On [..., heads, rows, columns]. b may have fewer heads, each of which serves several.
  void Multiply(const Descriptor& op) {
    Array &a = Factor(op.Part(CUDNN_ATTR_OPERATION_MATMUL_ADESC)),
          &b = Factor(op.Part(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
    const size_t column = a.sizes.size() - 1, row = column - 1, head = row - 1;
    Require(a.sizes[column] == b.sizes[row] && a.sizes[head] % b.sizes[head] == 0,
            "a product's sizes agree");
    Out(op.Part(CUDNN_ATTR_OPERATION_MATMUL_CDESC), [&](const Ints& at) {
      Ints left = at, right = at;
      right[head] /= a.sizes[head] / b.sizes[head];
      double sum = 0;
      for (int64_t i = 0; i < a.sizes[column]; ++i) {
        left[column] = right[row] = i;
        sum += a[left] * b[right];
      }
      return sum;
    });
  }

  // Along the last axis.
  void Reduce(const Descriptor& op) {
    const bool adds =
        op.Part(CUDNN_ATTR_OPERATION_REDUCTION_DESC).Number(CUDNN_ATTR_REDUCTION_OPERATOR) ==
        CUDNN_REDUCE_TENSOR_ADD;
    Array& x = In(op.Part(CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
    Out(op.Part(CUDNN_ATTR_OPERATION_REDUCTION_YDESC), [&](Ints at) {
      double v = x[at];
      while (++at.back() < x.sizes.back()) v = adds ? v + x[at] : std::max(v, x[at]);
      // A kernel that guards against rows with no key has a finite maximum, and a sum of 1.
      if (!mock::LibraryIs("gives_zero") && !mock::LibraryIs("gives_one")) return v;
      if (adds) return v == 0 ? 1 : v;
      return v != -INFINITY ? v : mock::LibraryIs("gives_zero") ? 0.0 : 1.0;
    });
  }

  void Convolve(const Descriptor& op) {
    const Descriptor &how = op.Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC),
                     &y = op.Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
    Require(how.Number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
            "the kernel is not flipped");
    Array &x = Factor(op.Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X)),
          &w = Factor(op.Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W));
    const Ints &pads = how.List(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
               &strides = how.List(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
               &dilations = how.List(CUDNN_ATTR_CONVOLUTION_DILATIONS);
    Require(pads.size() == 2 || pads.size() == 3, "a convolution has two or three axes");
    const int64_t outputs_per_group = w.sizes[0] / (x.sizes[1] / w.sizes[1]);
    Ints taps = w.sizes, from(taps.size());
    taps[0] = 1;
    Out(y, [&](const Ints& at) {
      double sum = 0;
      const double* weight = &w.values[at[1] * (std::ssize(w.values) / w.sizes[0])];
      ForEach(taps, [&](const Ints& tap) {
        from[0] = at[0];
        from[1] = at[1] / outputs_per_group * w.sizes[1] + tap[1];
        bool inside = true;
        for (size_t i = 2; i < from.size(); ++i) {
          from[i] = at[i] * strides[i - 2] + tap[i] * dilations[i - 2] - pads[i - 2];
          inside = inside && from[i] >= 0 && from[i] < x.sizes[i];
        }
        if (inside) sum += x[from] * *weight;
        ++weight;
      });
      return sum;
    });
  }

  std::vector<Handle> operations_;
  bool on_tensor_cores_;
  std::map<int64_t, const void*> addresses_;
  std::map<int64_t, Array> arrays_;
};

// In the place of JSON: numbers, each followed by a space.
void Write(const Descriptor& descriptor, std::string& text) {
  const auto put = [&](auto number) { text += std::to_string(number) + " "; };
  put(descriptor.type);
  put(descriptor.numbers.size());
  for (const auto& [name, numbers] : descriptor.numbers) {
    put(name);
    put(numbers.size());
    std::ranges::for_each(numbers, put);
  }
  put(descriptor.parts.size());
  for (const auto& [name, parts] : descriptor.parts) {
    put(name);
    put(parts.size());
    for (const Handle& part : parts) Write(*part, text);
  }
}

Handle Read(char*& text) {
  const auto take = [&] { return std::strtoll(text, &text, 10); };
  const auto descriptor =
      std::make_shared<Descriptor>(static_cast<cudnnBackendDescriptorType_t>(take()), true);
  for (int64_t lists = take(); lists > 0; --lists) {
    Ints& numbers = descriptor->numbers[static_cast<int>(take())];
    std::generate_n(std::back_inserter(numbers), take(), take);
  }
  for (int64_t lists = take(); lists > 0; --lists) {
    std::vector<Handle>& parts = descriptor->parts[static_cast<int>(take())];
    std::generate_n(std::back_inserter(parts), take(), [&] { return Read(text); });
  }
  return descriptor;
}

bool IsDynamic(const Descriptor& graph) {
  return graph.Flag(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED);
}

bool Compiles(const Descriptor& graph) {
  return IsDynamic(graph) ||
         std::ranges::any_of(graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS), [](const Handle& op) {
           return op->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR ||
                  op->parts.contains(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
         });
}

// The real library fits the kernel of an attention to keys that are whole tiles, and its kernel
// cache then gives that kernel to any number of keys.
bool HasWholeTiles(const Descriptor& graph) {
  const std::vector<Handle>& operations = graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  return operations.back()->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR &&
         operations[0]
                     ->Part(CUDNN_ATTR_OPERATION_MATMUL_CDESC)
                     .List(CUDNN_ATTR_TENSOR_DIMENSIONS)
                     .back() %
                 8 ==
             0;
}

// A kernel cache's text is a letter for the kernel that it holds, if any: whole tiles or ragged.
void Compile(Descriptor& plan, const Descriptor& graph) {
  if (!plan.parts.contains(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE))
    return mock::Log("cudnn_compile");
  Require(IsDynamic(graph), "only a dynamic graph has a kernel cache");
  Ints& text = plan.parts[CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE][0]
                   ->numbers[CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION];
  if (text.empty()) {
    mock::Log("cudnn_compile");
    text = {HasWholeTiles(graph) ? 'w' : 'r', 0};
  }
  Require(text[0] == 'r' || HasWholeTiles(graph), "a cached kernel suits the sizes");
}

void BuildPlan(Descriptor& plan) {
  mock::Log("plan");
  Ints& json = plan.numbers[CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION];
  std::string text(json.begin(), json.end());
  const bool was_stored = !text.empty();
  if (char* next = text.data(); was_stored) {
    plan.parts[CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG] = {Read(next)};
  }
  const Descriptor& configuration = plan.Part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Descriptor& engine = configuration.Part(CUDNN_ATTR_ENGINECFG_ENGINE);
  const Descriptor& graph = engine.Part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  const Descriptor& knob = configuration.Part(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES);
  Require(knob.Number(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE) == CUDNN_KNOB_TYPE_TILE_SIZE &&
              knob.Number(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE) == kTileSize,
          "an engine has the knobs that it was offered with");
  if (!was_stored && Compiles(graph)) {
    Compile(plan, graph);
    Write(configuration, text);
    json.assign(text.c_str(), text.c_str() + text.size() + 1);
  }
  plan.numbers[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] = {
      engine.Number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) == kTensorCores
          ? mock::Setting("WORKSPACE", kWorkspaceBytes)
          : kWorkspaceBytes};
}

// Works out the attributes that the library gives back.
void Answer(Descriptor& descriptor) {
  if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) BuildPlan(descriptor);
  if (descriptor.type == CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR) {
    Require(cudnnGetVersion() >= 90500 &&
                IsDynamic(descriptor.Part(CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH)),
            "a kernel cache is for a dynamic graph, from 9.5 on");
  }
  if (descriptor.type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) return;
  mock::Log("search cuDNN");
  const bool compiles = Compiles(descriptor.Part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
  const auto knob = std::make_shared<Descriptor>(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, true);
  knob->numbers = {{CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, {CUDNN_KNOB_TYPE_TILE_SIZE}},
                   {CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, {kTileSize}}};
  std::vector<Handle>& results = descriptor.parts[CUDNN_ATTR_ENGINEHEUR_RESULTS];
  const Ints notes[] = {{CUDNN_NUMERICAL_NOTE_WINOGRAD}, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, {}};
  for (int64_t index = 0; index < kEngineCount && !mock::LibraryIs("refuses"); ++index) {
    const auto engine = std::make_shared<Descriptor>(CUDNN_BACKEND_ENGINE_DESCRIPTOR, true);
    engine->numbers = {{CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {index}},
                       {CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, notes[index]},
                       {CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                        compiles ? Ints{CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION} : Ints{}}};
    engine->parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] =
        descriptor.parts.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    results.push_back(std::make_shared<Descriptor>(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true));
    results.back()->parts[CUDNN_ATTR_ENGINECFG_ENGINE] = {engine};
    results.back()->parts[CUDNN_ATTR_ENGINECFG_KNOB_CHOICES] = {knob};
  }
}

}  // namespace

extern "C" {

size_t cudnnGetVersion() { return mock::Setting("CUDNN", 91000); }
const char* cudnnGetErrorString(cudnnStatus_t) { return "CUDNN_STATUS_EXECUTION_FAILED"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  mock::RequireContext();
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  mock::RequireContext();
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  mock::RequireContext();
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Handle(new Descriptor{type});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &Of(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  Descriptor& descriptor = *Of(handle);
  Require(!descriptor.is_final, "a finalised descriptor is not changed");
  for (int64_t i = 0; i < count; ++i) {
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      const Handle& part = Of(static_cast<void* const*>(values)[i]);
      Require(part->is_final, "only a finalised descriptor is given to another");
      descriptor.parts[name].push_back(part);
    } else {
      std::memcpy(&descriptor.numbers[name].emplace_back(),
                  static_cast<const char*>(values) + i * Width(type), Width(type));
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  mock::RequireContext();
  if (Of(handle)->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
      mock::LibraryIs("lacks_memory")) {
    // cuDNN 8 numbers its statuses differently.
    return cudnnGetVersion() < 90000 ? static_cast<cudnnStatus_t>(2)
                                     : CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  }
  Answer(*Of(handle));
  Of(handle)->is_final = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most,
                                       int64_t* count, void* values) {
  const Descriptor& descriptor = *Of(handle);
  Require(descriptor.is_final, "only a finalised descriptor is read");
  Require(name != CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION || cudnnGetVersion() >= 91000,
          "a kernel cache has a text from 9.10 on");
  const bool of_parts = type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  *count = of_parts ? std::ssize(descriptor.parts.at(name)) : std::ssize(descriptor.List(name));
  for (int64_t i = 0; i < std::min(most, *count); ++i) {
    if (of_parts) {
      *Of(static_cast<void**>(values)[i]) = *descriptor.parts.at(name)[i];
    } else {
      std::memcpy(static_cast<char*>(values) + i * Width(type), &descriptor.List(name)[i],
                  Width(type));
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  const Descriptor& engine =
      Of(plan)->Part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).Part(CUDNN_ATTR_ENGINECFG_ENGINE);
  const int64_t index = engine.Number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  Require(index != kWinograd, "no engine is run that computes another formula");
  const Interpreter interpreter(engine.Part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH), *Of(pack),
                                index == kTensorCores);
  const int64_t bytes = Of(plan)->Number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  const auto workspace =
      reinterpret_cast<void*>(Of(pack)->Number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
  const bool queued = mock::EnqueueLibraryCall(handle->stream, "cudnnBackendExecute", [=] {
    std::memset(mock::Host(workspace, bytes), 0xff, bytes);
    Interpreter(interpreter).Run();
  });
  return queued ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
