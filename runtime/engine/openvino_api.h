// The few functions of OpenVINO's C API that tenon calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace tenon::openvino {

struct Core;
struct Model;
struct CompiledModel;
struct Port;
struct Request;
struct Array;

struct Shape {
  int64_t rank = 0;
  int64_t* sizes = nullptr;
};

// 0 for success.
using Status = int;
// It comes with no message.
inline constexpr Status kBadArgument = -14;
// The numbers change between versions, so they are only handed back.
using ElementType = int;

struct Api {
  std::string version;
  // Never released, since a model may be destroyed as late as the process's exit.
  Core* core;

  const char* (*get_last_err_msg)();
  void (*free)(const char*);

  Status (*core_create)(Core**);
  Status (*core_read_model)(const Core*, const char* path, const char* weights, Model**);
  Status (*core_read_model_from_memory_buffer)(const Core*, const char*, size_t, const Array*,
                                               Model**);
  void (*model_free)(Model*);
  // That many strings follow: each property's name, and then its value.
  Status (*core_compile_model)(const Core*, const Model*, const char* device, size_t strings,
                               CompiledModel**, ...);

  void (*compiled_model_free)(CompiledModel*);
  Status (*compiled_model_inputs_size)(const CompiledModel*, size_t*);
  Status (*compiled_model_outputs_size)(const CompiledModel*, size_t*);
  Status (*compiled_model_input_by_index)(const CompiledModel*, size_t, Port**);
  Status (*compiled_model_create_infer_request)(const CompiledModel*, Request**);
  Status (*port_get_element_type)(const Port*, ElementType*);
  void (*output_const_port_free)(Port*);

  Status (*infer_request_set_input_tensor_by_index)(Request*, size_t, const Array*);
  Status (*infer_request_infer)(Request*);
  Status (*infer_request_get_output_tensor_by_index)(const Request*, size_t, Array**);
  void (*infer_request_free)(Request*);

  Status (*tensor_create_from_host_ptr)(ElementType, Shape, void*, Array**);
  Status (*tensor_get_shape)(const Array*, Shape*);
  Status (*tensor_get_byte_size)(const Array*, size_t*);
  Status (*tensor_data)(const Array*, void**);
  void (*tensor_free)(Array*);
  Status (*shape_free)(Shape*);
};

// Throws Unavailable.
const Api& TheApi();

// Throws External for a failure.
void Check(Status status);

// The last argument of a function that returns a status.
template <typename Result, typename Function, typename... Arguments>
Result Ask(Function function, Arguments... arguments) {
  Result result = {};
  Check(function(arguments..., &result));
  return result;
}

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

}  // namespace tenon::openvino
