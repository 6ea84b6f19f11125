// Writes one launch, in the vocabulary that device/prelude.cc lists.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/codegen/index.h"
#include "backends/gpu/device/kernel_source.h"
#include "runtime/backend.h"
#include "support/make_error.h"

namespace tenon::gpu {

// The type that an element is computed in: "float" for every float, "bool", "i32", ...
std::string ValueType(DType dtype);

// Exact, and safe as the operand of any C operator.
std::string Literal(float value);
std::string Literal(const Tensor& tensor, int64_t element);

// Between logical coordinates and the place in memory, in the spec's layout.
Index OffsetOf(const TensorSpec& spec, const Indices& at);
Indices CoordinatesOf(const TensorSpec& spec, const Index& offset);

// Of the device that the kernel is for. The GPU backend gives them as the request's `threads`.
inline int64_t Multiprocessors(const KernelRequest& request) { return request.threads; }

// A parameter of the kernel.
struct Pointer {
  std::string name;
  DType dtype;

  // Expressions, of ValueType(dtype) and of float4. Offsets count elements, and a vector's is a
  // multiple of 4.
  std::string Load(const std::string& offset) const;
  std::string Load4(const std::string& offset) const;
  // Statements.
  std::string Store(const std::string& offset, const std::string& value) const;
  std::string Store4(const std::string& offset, const std::string& value) const;
};

// Names of the form `v12`, `n3`, `room0`, `in0` and `out0`, and `lane` and `fault`, are the
// writer's own.
class KernelWriter {
 public:
  // How many neighbouring elements ForLanes takes together.
  static constexpr int64_t kLanes = 4;

  KernelWriter(std::string name, const KernelRequest& request);

  // Each adds the parameter, unless there is one of that name.
  Pointer Parameter(KernelParameter parameter);
  Pointer Input(size_t index);
  Pointer Output(size_t index = 0);
  Pointer Scratch(std::string name, DType dtype, size_t byte_offset);
  Pointer Packed(std::string name, DType dtype, size_t input, std::string format,
                 std::function<Tensor()> pack);
  // Tables are one parameter if they have the same `use` and contents.
  Pointer Table(const Tensor& contents, const std::string& use = {});

  // The offset of `at` in an operand or result that may have a Room along `axis`. An operand is
  // among the kernel's `strided_inputs` if each launch that reads it has asked this.
  Index OffsetInRoom(const Pointer& pointer, const TensorSpec& spec, int64_t axis,
                     const Indices& at);

  // One line, at the current indentation.
  void Text(std::string_view line);
  template <typename... Args>
  void Line(fmt::format_string<Args...> format, Args&&... args) {
    Text(Format(format, std::forward<Args>(args)...));
  }
  // The line and a brace: `Open("if (row < {})", rows)`.
  template <typename... Args>
  void Open(fmt::format_string<Args...> format, Args&&... args) {
    OpenBlock(Format(format, std::forward<Args>(args)...));
  }
  void Close();
  // An array that the group shares. It is declared at the top, once per name.
  void Shared(std::string_view type, const std::string& name, int64_t count);
  // A definition before the function. Kernels may be compiled together, so equal names must mean
  // equal definitions.
  void Helper(const std::string& name, std::string_view definition);

  // An unsigned type that holds every offset of the request's tensors: 32 bits if they do.
  const std::string& index_type() const { return index_type_; }
  int64_t multiprocessors() const { return Multiprocessors(request_); }
  std::string NewName();
  // Names the value that an expression has now.
  std::string Define(std::string_view type, const std::string& expression);
  // The same, for one that always has the same value. It is computed once in a block.
  std::string Let(std::string_view type, const std::string& expression);
  Index LetIndex(const std::string& expression, const Size& extent);

  // Writes `body` once for kLanes neighbours, or for one. It may not open a block. What it Lets is
  // computed once unless it depends on the lane, and reads and writes of neighbours become vectors.
  void ForLanes(int64_t lanes, const std::function<void(const Index& lane)>& body);
  // The reads and faults that `body` writes take place only where `condition` holds.
  std::string Guarded(const std::string& condition, const std::function<std::string()>& body);
  // Empty outside Guarded.
  const std::string& guard() const { return guard_; }
  // Gives the name of the element.
  std::string Read(const Pointer& pointer, const Index& offset);
  void Write(const Pointer& pointer, const Index& offset, const std::string& value);
  // Where `condition` holds, the run ends in `error`, though the kernel goes on.
  void FaultIf(const std::string& condition, Error error);
  // For GeneratedKernel::faults.
  const std::vector<Error>& faults() const { return faults_; }

  // The text does not depend on `groups`.
  KernelSource Finish(std::array<int64_t, 3> groups, std::array<int64_t, 3> group_size);

 private:
  void OpenBlock(const std::string& head);
  std::string Indented(std::string_view line, size_t depth) const;
  bool VariesByLane(std::string_view expression) const;
  // The first of the lanes' offsets if they are a vector's; else empty.
  std::string VectorOffset(const Pointer& pointer, const Index& offset) const;

  const KernelRequest& request_;
  KernelSource source_;
  std::string index_type_;
  std::map<std::string, std::string> shared_;
  std::set<std::string> helpers_;
  // For each open block, the names of the expressions that were Let in it.
  std::vector<std::map<std::string, std::string>> blocks_;
  std::vector<Error> faults_;
  int names_ = 0;
  std::string guard_;
  // Inside ForLanes: the names that depend on the lane, and the text before and after its loop.
  std::set<std::string, std::less<>> varying_;
  std::string before_lanes_;
  std::string after_lanes_;
};

}  // namespace tenon::gpu
