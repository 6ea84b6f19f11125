#include "backends/gpu/codegen/kernel_writer.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/lowering/layout.h"

namespace tenon::gpu {
namespace {

using Kind = KernelParameter::Kind;

// Leaves room for the threads past the end of the last group.
constexpr int64_t kMaxNarrowIndex = std::numeric_limits<int32_t>::max();

// A Room's capacity is below this many times one more than the length.
constexpr int64_t kMostRoom = 17;

DType IndexDType(std::string_view type) { return type == "u32" ? DType::kUInt32 : DType::kUInt64; }

std::string_view Suffix(DType dtype) {
  TENON_CHECK(IsFloat(dtype));
  return dtype == DType::kFloat32 ? "f32" : dtype == DType::kFloat16 ? "f16" : "bf16";
}

// Of the row-major array that the bytes form.
Sizes PhysicalSizes(const TensorSpec& spec) {
  const Sizes logical = SizesOf(spec);
  Sizes physical(logical.size());
  for (int64_t axis = 0; axis < spec.rank(); ++axis)
    physical[PhysicalAxis(axis, spec.rank(), spec.layout)] = logical[axis];
  return physical;
}

}  // namespace

std::string ValueType(DType dtype) {
  if (IsFloat(dtype)) return "float";
  if (dtype == DType::kBool) return "bool";
  return Format("{}{}", IsSigned(dtype) ? 'i' : 'u', BitWidth(dtype));
}

std::string Literal(float value) {
  if (std::isnan(value)) return "NAN";
  if (std::signbit(value)) return "(-" + Literal(-value) + ")";
  if (std::isinf(value)) return "INFINITY";
  const std::string digits = Format("{}", value);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

std::string Literal(const Tensor& tensor, int64_t element) {
  if (IsFloat(tensor.dtype())) return Literal(static_cast<float>(tensor.DoubleAt(element)));
  const int64_t value = tensor.IntAt(element);
  if (tensor.dtype() == DType::kBool) return value != 0 ? "true" : "false";
  // The lowest int64 has no decimal literal.
  const bool small = value >= -kMaxNarrowIndex && value <= kMaxNarrowIndex;
  return Format("(({}){})", ValueType(tensor.dtype()),
                small ? Format("{}", value) : Format("{:#x}UL", static_cast<uint64_t>(value)));
}

Index OffsetOf(const TensorSpec& spec, const Indices& at) {
  Indices physical(at.size());
  for (int64_t axis = 0; axis < spec.rank(); ++axis) {
    physical[PhysicalAxis(axis, spec.rank(), spec.layout)] = at[axis];
  }
  return Flatten(physical, PhysicalSizes(spec));
}

Indices CoordinatesOf(const TensorSpec& spec, const Index& offset) {
  const Indices physical = Unflatten(offset, PhysicalSizes(spec));
  Indices at;
  for (int64_t axis = 0; axis < spec.rank(); ++axis) {
    at.push_back(physical[PhysicalAxis(axis, spec.rank(), spec.layout)]);
  }
  return at;
}

std::string Pointer::Load(const std::string& offset) const {
  if (dtype == DType::kBool) return Format("({}[{}] != 0)", name, offset);
  if (ValueType(dtype) != "float" || dtype == DType::kFloat32)
    return Format("{}[{}]", name, offset);
  return Format("load_{}({}, {})", Suffix(dtype), name, offset);
}

std::string Pointer::Load4(const std::string& offset) const {
  return Format("load4_{}({}, {})", Suffix(dtype), name, offset);
}

std::string Pointer::Store(const std::string& offset, const std::string& value) const {
  if (!IsFloat(dtype) || dtype == DType::kFloat32)
    return Format("{}[{}] = {};", name, offset, value);
  return Format("store_{}({}, {}, {});", Suffix(dtype), name, offset, value);
}

std::string Pointer::Store4(const std::string& offset, const std::string& value) const {
  return Format("store4_{}({}, {}, {});", Suffix(dtype), name, offset, value);
}

KernelWriter::KernelWriter(std::string name, const KernelRequest& request)
    : request_(request), source_{.name = std::move(name)}, index_type_("u32"), blocks_(1) {
  for (const auto specs : {request.inputs, request.outputs}) {
    for (const TensorSpec& spec : specs) {
      if (spec.present() && spec.size() > kMaxNarrowIndex) index_type_ = "u64";
    }
  }
}

Pointer KernelWriter::Parameter(KernelParameter parameter) {
  Pointer pointer{parameter.name, parameter.dtype};
  if (std::ranges::count(source_.parameters, pointer.name, &KernelParameter::name) == 0) {
    source_.parameters.push_back(std::move(parameter));
  }
  return pointer;
}

Pointer KernelWriter::Input(size_t index) {
  return Parameter({Kind::kInput, index, Format("in{}", index), request_.inputs[index].dtype});
}

Pointer KernelWriter::Output(size_t index) {
  return Parameter({Kind::kOutput, index, Format("out{}", index), request_.outputs[index].dtype});
}

Pointer KernelWriter::Scratch(std::string name, DType dtype, size_t byte_offset) {
  return Parameter({Kind::kScratch, byte_offset, std::move(name), dtype});
}

Pointer KernelWriter::Packed(std::string name, DType dtype, size_t input, std::string format,
                             std::function<Tensor()> pack) {
  return Parameter(
      {Kind::kPacked, input, std::move(name), dtype, std::move(format), std::move(pack)});
}

Pointer KernelWriter::Table(const Tensor& contents, const std::string& use) {
  const std::string format = Format("{} {:x}", use, contents.Hash());
  const auto position = std::ranges::find(source_.parameters, format, &KernelParameter::format) -
                        source_.parameters.begin();
  return Parameter({Kind::kTable, 0, Format("table{}", position), contents.dtype(), format,
                    [contents] { return contents; }});
}

Index KernelWriter::OffsetInRoom(const Pointer& pointer, const TensorSpec& spec, int64_t axis,
                                 const Indices& at) {
  TENON_CHECK(spec.layout == Layout::kPlain);
  const size_t parameter =
      std::ranges::find(source_.parameters, pointer.name, &KernelParameter::name) -
      source_.parameters.begin();
  const std::string capacity = Format("room{}", parameter);
  if (std::ranges::count(source_.sizes, capacity, &SizeArgument::name) == 0)
    source_.sizes.push_back({capacity, IndexDType(index_type_), spec.shape[axis], parameter});
  const Sizes sizes = SizesOf(spec);
  const Sizes outer(sizes.begin(), sizes.begin() + axis);
  Indices inner(at.begin() + axis, at.end());
  // It is only ever added to, so its bound may be loose.
  const Size entries = outer.product() * Size::Varying("room", kMostRoom * (spec.shape[axis] + 1));
  inner[0] = inner[0] + LetIndex(Format("{} * {}", Flatten(at, outer).text(), capacity), entries);
  Sizes rest(sizes.begin() + axis, sizes.end());
  rest[0] = entries;
  return Flatten(inner, rest);
}

std::string KernelWriter::Indented(std::string_view line, size_t depth) const {
  return Format("{:{}}{}\n", "", 2 * depth, line);
}

void KernelWriter::Text(std::string_view line) { source_.body += Indented(line, blocks_.size()); }

void KernelWriter::OpenBlock(const std::string& head) {
  Text(head.empty() ? "{" : head + " {");
  blocks_.emplace_back();
}

void KernelWriter::Close() {
  TENON_CHECK(blocks_.size() > 1);
  blocks_.pop_back();
  Text("}");
}

void KernelWriter::Shared(std::string_view type, const std::string& name, int64_t count) {
  shared_.emplace(name, Indented(Format("SHARED {} {}[{}];", type, name, count), 1));
}

void KernelWriter::Helper(const std::string& name, std::string_view definition) {
  if (!helpers_.insert(name).second) return;
  source_.helpers += Format("#ifndef HAS_{0}\n#define HAS_{0}\n{1}\n#endif\n", name, definition);
}

std::string KernelWriter::NewName() { return Format("v{}", names_++); }

std::string KernelWriter::Define(std::string_view type, const std::string& expression) {
  std::string name = NewName();
  Line("const {} {} = {};", type, name, expression);
  if (!varying_.empty()) varying_.insert(name);
  return name;
}

bool KernelWriter::VariesByLane(std::string_view expression) const {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  for (auto word = expression.begin(); word != expression.end();) {
    const auto end = std::find_if_not(word, expression.end(), in_word);
    if (varying_.contains(std::string_view(word, end))) return true;
    word = std::find_if(end, expression.end(), in_word);
  }
  return false;
}

std::string KernelWriter::Let(std::string_view type, const std::string& expression) {
  const std::string key = Format("{} {}", type, expression);
  for (const auto& block : blocks_) {
    if (const auto found = block.find(key); found != block.end()) return found->second;
  }
  if (varying_.empty() || VariesByLane(expression)) {
    return blocks_.back()[key] = Define(type, expression);
  }
  const std::string name = NewName();
  const size_t depth = blocks_.size() - 1;
  before_lanes_ += Indented(Format("const {} {} = {};", type, name, expression), depth);
  return blocks_[depth - 1][key] = name;
}

Index KernelWriter::LetIndex(const std::string& expression, const Size& extent) {
  return extent.IsAtMost(1) ? 0 : Index::Variable(Let(index_type_, expression), extent);
}

void KernelWriter::ForLanes(int64_t lanes, const std::function<void(const Index&)>& body) {
  if (lanes == 1) return body(0);
  TENON_CHECK(lanes == kLanes && varying_.empty());
  const std::string so_far = std::exchange(source_.body, {});
  Open("UNROLL for ({} lane = 0; lane < {}; ++lane)", index_type_, kLanes);
  varying_ = {"lane"};
  body(Index::Variable("lane", kLanes));
  varying_.clear();
  Close();
  source_.body =
      so_far + std::exchange(before_lanes_, {}) + source_.body + std::exchange(after_lanes_, {});
}

std::string KernelWriter::Guarded(const std::string& condition,
                                  const std::function<std::string()>& body) {
  const std::string outer = guard_;
  guard_ = outer.empty() ? condition : Let("bool", Format("{} && {}", outer, condition));
  std::string value = body();
  guard_ = outer;
  return value;
}

std::string KernelWriter::VectorOffset(const Pointer& pointer, const Index& offset) const {
  if (varying_.empty() || !IsFloat(pointer.dtype) || VariesByLane(guard_)) return {};
  const Index first = offset - Index::Variable("lane", kLanes);
  return first.IsMultipleOf(kLanes) && !VariesByLane(first.text()) ? first.text() : "";
}

std::string KernelWriter::Read(const Pointer& pointer, const Index& offset) {
  const auto guarded = [&](const std::string& load, std::string_view zero) {
    return guard_.empty() ? load : Format("{} ? {} : {}", guard_, load, zero);
  };
  const std::string first = VectorOffset(pointer, offset);
  if (first.empty())
    return Let(ValueType(pointer.dtype), guarded(pointer.Load(offset.text()), "0"));
  const std::string vector = Let("float4", guarded(pointer.Load4(first), "splat4(0.0f)"));
  return Let("float", Format("lane4({}, lane)", vector));
}

void KernelWriter::Write(const Pointer& pointer, const Index& offset, const std::string& value) {
  const std::string first = VectorOffset(pointer, offset);
  if (first.empty()) return Text(pointer.Store(offset.text(), value));
  const std::string name = NewName();
  before_lanes_ += Indented(Format("float {}[{}];", name, kLanes), blocks_.size() - 1);
  Line("{}[lane] = {};", name, value);
  const std::string vector = Format("make_float4({0}[0], {0}[1], {0}[2], {0}[3])", name);
  after_lanes_ += Indented(pointer.Store4(first, vector), blocks_.size() - 1);
}

void KernelWriter::FaultIf(const std::string& condition, Error error) {
  faults_.push_back(std::move(error));
  const Pointer fault = Parameter({Kind::kFault, 0, "fault", DType::kInt32});
  Line("if ({}{}({})) *{} = {};", guard_, guard_.empty() ? "" : " && ", condition, fault.name,
       faults_.size());
}

KernelSource KernelWriter::Finish(std::array<int64_t, 3> groups,
                                  std::array<int64_t, 3> group_size) {
  TENON_CHECK(blocks_.size() == 1);
  for (const auto& [name, declaration] : shared_) source_.body.insert(0, declaration);
  TakeSizesAsArguments(source_, IndexDType(index_type_));
  source_.groups = groups;
  source_.group_size = group_size;
  return std::move(source_);
}

}  // namespace tenon::gpu
