// What a backend gives the runtime: a verdict on each node, and a kernel for each node and sizes.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "runtime/device/device.h"
#include "runtime/weight_cache.h"
#include "support/error.h"
#include "support/verdict.h"

namespace tenon {

class Rewriter;

// An operand or a result, once sizes are bound.
struct TensorSpec {
  // kUnknown for an operand that is left out.
  DType dtype = DType::kUnknown;
  Ints shape = {};
  Layout layout = Layout::kPlain;
  // Defined if the elements are the same on every run of the kernel. The layout is then plain.
  Tensor contents = {};
  // For a backend that makes one kernel for many sizes, and fills these in itself: what the model
  // says of the shape, and of known contents that are not constants. They never decide a result.
  Dims dims = {};
  Dims elements = {};

  bool present() const { return dtype != DType::kUnknown; }
  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  int64_t size() const { return ElementCount(shape); }
  size_t byte_size() const;
  // A tensor of this type and shape over bytes that it does not own.
  Tensor Over(const std::byte* bytes) const;
  bool operator==(const TensorSpec& other) const;
};

// The room that a tensor has to grow: it lies in a row-major array whose `axis` has `capacity`
// entries, and is the first entries of that axis.
struct Room {
  int64_t axis = 0;
  // 0 for a dense tensor.
  int64_t capacity = 0;

  // In elements, of a tensor of that shape.
  Ints Strides(Ints shape) const;
  bool operator==(const Room& other) const = default;
};

// Where a kernel's operands, results and scratch space lie. Aligned to the element type at least.
struct Buffers {
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
  std::byte* scratch = nullptr;
  // For a backend with a device, whose addresses these then are: where to queue the work.
  Stream* stream = nullptr;
  // An int32 on the device, if the kernel has `faults`.
  std::byte* fault = nullptr;
  // By operand and by result. All are dense but a kernel's `strided_inputs` and what it `appends`.
  std::vector<Room> input_rooms = {};
  std::vector<Room> output_rooms = {};

  // Null for an operand that is left out.
  template <typename T = float>
  const T* In(size_t index) const {
    return index < inputs.size() ? reinterpret_cast<const T*>(inputs[index]) : nullptr;
  }
  template <typename T = float>
  T* Out(size_t index = 0) const {
    return index < outputs.size() ? reinterpret_cast<T*>(outputs[index]) : nullptr;
  }
  template <typename T = float>
  T* Scratch() const {
    return reinterpret_cast<T*>(scratch);
  }
};

using Launch = std::function<void()>;

// A result that is an operand with more entries along one axis, as a key/value cache is. The
// runtime may give it the operand's own address and room, and the kernel then writes only the new
// entries.
struct Append {
  size_t input = 0;
  size_t output = 0;
  int64_t axis = 0;
  // Whether that is so on this run, judged by the operands alone. Empty if it always is.
  std::function<bool(const Buffers&)> holds = {};
  // On a device: the one operand that `holds` reads. It is shown a copy in the host's memory.
  size_t judged_by = 0;
};

// One node at one set of sizes.
struct Kernel {
  // Prepares all that depends on addresses. The kernel and the buffers outlive the launch, and do
  // not change while it is in use. Empty if there is nothing to run.
  std::function<Launch(const Buffers&)> bind = {};
  size_t scratch_bytes = 0;
  // Operands whose memory the first result may take over, if this is their last reader.
  std::vector<size_t> may_overwrite = {};
  // If not empty, each result *is* the bytes of the first operand from its offset on.
  std::vector<size_t> view_offsets = {};
  // Operands that it reads only in a packed form, or not at all. They are not brought to its
  // device, and their addresses are null.
  std::vector<size_t> unread_inputs = {};
  // A device's kernel cannot throw. It stores i + 1 at `Buffers::fault` and carries on harmlessly,
  // and the run then ends with the i-th of these.
  std::vector<Error> faults = {};
  // Operands that it can read where they lie, whatever room they have. On a device, that room is
  // along the axis of their Append, or without one along the last axis but one.
  std::vector<size_t> strided_inputs = {};
  // Their operands are among those.
  std::vector<Append> appends = {};
  // If set, this kernel stands in for the one that this returns, which may take timing to choose.
  // A plan makes all its kernels before it tunes any, so that a device compiles them together.
  std::function<Kernel()> tune = {};

  // A kernel with nothing to prepare.
  static Kernel Running(std::function<void(const Buffers&)> run, size_t scratch_bytes = 0);
  static Kernel View(std::vector<size_t> offsets = {0});
};

struct KernelRequest {
  // For attributes. Sizes come from the specs, never from the node's types.
  const Node& node;
  std::span<const TensorSpec> inputs;
  // Not all of them are empty.
  std::span<const TensorSpec> outputs;
  int threads;
  WeightCache& weights;

  bool Has(size_t input) const { return input < inputs.size() && inputs[input].present(); }
  // What `pack` makes of an operand whose contents are known. For a constant of the model it is
  // made once per `format`, and shared by every node, size and executor.
  Tensor Packed(size_t input, const std::string& format, const std::function<Tensor()>& pack) const;
  // The same in the memory of the backend's device, with no copy kept on the host.
  std::shared_ptr<std::byte> Uploaded(size_t input, const std::string& format,
                                      const std::function<Tensor()>& pack) const;
};

// How a backend's kernel for a node takes its operands and leaves its results.
struct Convention {
  // By operand; those past the end are plain. The runtime reorders an operand that differs.
  std::vector<Layout> input_layouts = {};
  // Of every result that it can hold; the others are plain.
  Layout output_layout = Layout::kPlain;
  // Operands whose contents must be known before the kernel is made, such as a Slice's bounds.
  std::vector<size_t> known_inputs = {};
};

// Thread-safe. Nodes with nested graphs, Shape, Size and reshapes never reach a backend.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  // Where its kernels' buffers lie; null for the host's memory. Throws Unavailable.
  virtual Device* device() const { return nullptr; }

  // Judges by the node's attributes and symbolic types.
  virtual Verdict Supports(const Node& node) const = 0;
  // Whether a node that is refused for its 16-bit floats is worth offering again in float32.
  virtual bool ComputesInFloat32(const Node& /*node*/) const { return false; }

  // For a supported node. `hint` is the layout that its results are annotated with, which the
  // backend is free to ignore.
  virtual Convention ConventionFor(const Node& /*node*/, Layout /*hint*/) const { return {}; }

  // Called once for each node that it will run, as the program is made. It may replace the node by
  // one whose weights are in the form that its kernel reads, which frees the originals.
  virtual void PackWeights(Node& /*node*/, Rewriter& /*rewriter*/, int /*threads*/) const {}

  // Throws Unimplemented for sizes that it cannot handle; a later backend or the evaluator then
  // runs the node.
  virtual Kernel MakeKernel(const KernelRequest& request) const = 0;
  // Only uploads the constants that the kernel would read. The other operands' sizes are made up.
  virtual void UploadWeights(const KernelRequest& /*request*/) const {}
};

}  // namespace tenon
