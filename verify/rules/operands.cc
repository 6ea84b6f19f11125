#include "verify/rules/operands.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <cmath>
#include <numeric>
#include <string_view>

#include "support/make_error.h"

namespace tenon::rule_testing {
namespace {

bool IsAmong(std::string_view name, std::initializer_list<std::string_view> names) {
  return llvm::is_contained(names, name);
}

bool IsRecurrent(const std::string& op) { return IsAmong(op, {"RNN", "GRU", "LSTM"}); }

bool IsConvolution(const std::string& op) {
  return op.ends_with("Conv") || IsAmong(op, {"ConvTranspose", "ConvInteger"});
}

// What an operand of a quantised operator is: l for levels, s for a scale, z for a zero point and b
// for a bias. Any other is a dot.
char QuantizedRole(const std::string& op, size_t operand) {
  const std::string_view roles = op.starts_with("Quantized") ? "llzzs"
                                 : op == "QuantizeLinear"    ? ".sz"
                                 : op == "DequantizeLinear"  ? "lsz"
                                 : op.ends_with("Integer")   ? "llzz"
                                 : op.starts_with("QLinear") ? "lszlszszb"
                                                             : "";
  return operand < roles.size() ? roles[operand] : '.';
}

int64_t SizeAt(const Ints& shape, int64_t axis) {
  if (axis < 0) axis += std::ssize(shape);
  return axis >= 0 && axis < std::ssize(shape) ? shape[axis] : 1;
}

int64_t IntOr(const Site& site, const char* name, int64_t fallback) {
  const Attribute* value = site.attributes.Find(name);
  return value && value->kind() == Attribute::Kind::kInt ? value->AsInt() : fallback;
}

Ints ListOf(Choices& choices, const std::string& key, int64_t count, const Ints& options) {
  const bool alike = !choices.OneIn(key + " varies", 2);
  Ints list;
  for (int64_t i = 0; i < count; ++i)
    list.push_back(choices.Of(Format("{} {}", key, alike ? 0 : i), options));
  return list;
}

Ints Permutation(Choices& choices, const std::string& key, int64_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 0; i + 1 < rank; ++i)
    std::swap(order[i], order[i + choices.Below(Format("{} {}", key, i), rank - i)]);
  return order;
}

Ints Axes(Choices& choices, const std::string& key, const Site& site) {
  const int64_t count = choices.Of(key + " count", {1, 1, 1, 2, 2, 0});
  const int64_t rank = std::ssize(site.like) + (site.op == "Unsqueeze" ? count : 0);
  Ints axes = Permutation(choices, key, rank);
  if (site.op == "Squeeze") std::erase_if(axes, [&](int64_t axis) { return site.like[axis] != 1; });
  axes.resize(std::min(count, std::ssize(axes)));
  if (choices.OneIn(key + " from the end", 3)) {
    for (int64_t& axis : axes) axis -= rank;
  }
  return axes;
}

// The same number of elements under other sizes, some of which may be spelt 0 or -1.
Ints Regrouped(Choices& choices, const std::string& key, const Ints& like) {
  Ints sizes = like;
  if (!choices.OneIn(key + " stays", 6)) {
    sizes.assign(1 + choices.Below(key + " rank", 4), 1);
    for (size_t i = 0; i < like.size(); ++i) {
      const size_t shift = choices.Of(Format("{} {}", key, i), {0, 0, 0, 1, 2, 3});
      sizes[(i + shift) % sizes.size()] *= like[i];
    }
  }
  for (int64_t i = 0; i < std::ssize(sizes) && i < std::ssize(like); ++i) {
    if (sizes[i] == like[i] && choices.OneIn(Format("{} copies {}", key, i), 3)) sizes[i] = 0;
  }
  if (!sizes.empty() && choices.OneIn(key + " infers", 3))
    sizes[choices.Below(key + " inferred", std::ssize(sizes))] = -1;
  return sizes;
}

Ints Parts(Choices& choices, const std::string& key, const Site& site) {
  Ints parts(site.results, 0);
  parts.back() = SizeAt(site.like, IntOr(site, "axis", 0));
  for (size_t i = 0; i + 1 < parts.size(); ++i) {
    parts[i] = std::min(parts.back(), choices.Of(Format("{} {}", key, i), {1, 2, 0}));
    parts.back() -= parts[i];
  }
  return parts;
}

// The list that goes by `name`, as an attribute or as an operand.
std::optional<Ints> NamedList(Choices& choices, const std::string& key, const Site& site,
                              std::string_view name) {
  const int64_t rank = std::ssize(site.like), spatial = std::max<int64_t>(rank - 2, 0);
  if (name == "axes") return Axes(choices, key, site);
  if (name == "perm") return Permutation(choices, key, rank);
  if (name == "split") return Parts(choices, key, site);
  if (name == "shape") return Regrouped(choices, key, site.like);
  if (name == "repeats") return ListOf(choices, key, rank, {1, 2});
  if (name == "kernel_shape") return ListOf(choices, key, spatial, {1, 2, 3});
  if (name == "strides" || name == "dilations") return ListOf(choices, key, spatial, {1, 1, 2});
  if (name == "output_padding") return ListOf(choices, key, spatial, {0, 0, 1});
  if (name == "pads" && site.op != "Pad") return ListOf(choices, key, 2 * spatial, {0, 1});
  if (name == "pads") {
    Ints pads = ListOf(choices, key, 2 * rank, {0, 1, 1, 2, -1});
    if (rank > 2 && choices.OneIn(key + " pixels only", 2))
      pads[0] = pads[1] = pads[rank] = pads[rank + 1] = 0;
    return pads;
  }
  const int64_t cuts = site.shapes.size() > 1 && site.shapes[1] ? SizeAt(*site.shapes[1], 0) : 1;
  if (name == "starts") return ListOf(choices, key, cuts, {0, 1, -1, 2});
  if (name == "ends") return ListOf(choices, key, cuts, {INT64_MAX, 1, 2, -1, 3, INT64_MIN});
  if (name == "steps") return ListOf(choices, key, cuts, {1, 2, -1});
  return std::nullopt;
}

std::string_view ListName(const std::string& op, size_t operand) {
  constexpr std::string_view kOfSlice[] = {"", "starts", "ends", "axes", "steps"};
  if (op == "Slice" && operand < std::size(kOfSlice)) return kOfSlice[operand];
  if (op == "Pad" && operand == 3) return "axes";
  if (operand != 1) return "";
  if (op.starts_with("Reduce") || op == "Squeeze" || op == "Unsqueeze") return "axes";
  if (op == "Reshape") return "shape";
  if (op == "Tile") return "repeats";
  if (op == "Split") return "split";
  return op == "Pad" ? "pads" : "";
}

// Of an operand after the first.
Ints RecurrentShape(const Site& site, size_t operand) {
  const Attribute* direction = site.attributes.Find("direction");
  const int64_t directions = direction && direction->AsString() == "bidirectional" ? 2 : 1;
  const int64_t hidden = IntOr(site, "hidden_size", 1);
  const int64_t gates = hidden * (site.op == "LSTM" ? 4 : site.op == "GRU" ? 3 : 1);
  const bool batch_first = IntOr(site, "layout", 0) != 0;
  const int64_t batch = SizeAt(site.like, batch_first ? 0 : 1);
  if (operand <= 2) return {directions, gates, operand == 1 ? SizeAt(site.like, 2) : hidden};
  if (operand == 3) return {directions, 2 * gates};
  if (operand == 4) return {batch};
  if (operand == 7) return {directions, 3 * hidden};
  return batch_first ? Ints{batch, directions, hidden} : Ints{directions, batch, hidden};
}

// Each letter has one size: that which another operand gives it, or a new one. Empty for an
// equation with an ellipsis.
std::optional<Ints> EinsumShape(Choices& choices, const std::string& key, const Site& site,
                                size_t operand) {
  const Attribute* equation = site.attributes.Find("equation");
  if (!equation || equation->AsString().find('.') != std::string::npos) return std::nullopt;
  llvm::SmallVector<llvm::StringRef> terms;
  llvm::SplitString(llvm::StringRef(equation->AsString()).split("->").first, terms, ", ");
  if (terms.size() != site.shapes.size()) return std::nullopt;
  Ints shape;
  for (const char letter : terms[operand]) {
    shape.push_back(choices.Of(Format("{} size {}", key, letter), {1, 2, 3}));
    for (const auto& [term, known] : llvm::zip(terms, site.shapes)) {
      if (known && term.contains(letter))
        shape.back() = SizeAt(*known, static_cast<int64_t>(term.find(letter)));
    }
  }
  return shape;
}

// For an operand whose shape follows from the others' by more than broadcasting.
std::optional<Ints> DemandedShape(Choices& choices, const std::string& key, const Site& site,
                                  size_t operand) {
  const Ints& x = site.like;
  const char role = QuantizedRole(site.op, operand);
  if (site.op.starts_with("Quantized") && operand >= 4) return Ints{1};
  if (role == 's' || role == 'z') {
    const bool per_axis = site.op.ends_with("izeLinear") && choices.OneIn("scales per axis", 4);
    return per_axis ? Ints{SizeAt(x, IntOr(site, "axis", 1))} : Ints{};
  }
  if (site.op == "Einsum") return EinsumShape(choices, key, site, operand);
  if (IsRecurrent(site.op) && operand > 0) return RecurrentShape(site, operand);
  const size_t weights = site.op.starts_with("QLinear") ? 3 : 1;
  const int64_t group = std::max<int64_t>(IntOr(site, "group", 1), 1);
  const bool transposes = site.op.ends_with("ConvTranspose");
  if (IsConvolution(site.op) && operand == weights) {
    const int64_t outputs = choices.Of(key + " outputs", {1, 2, 3});
    Ints shape =
        transposes ? Ints{SizeAt(x, 1), outputs} : Ints{outputs * group, SizeAt(x, 1) / group};
    const Attribute* kernel = site.attributes.Find("kernel_shape");
    llvm::append_range(shape,
                       kernel ? kernel->AsInts() : *NamedList(choices, key, site, "kernel_shape"));
    return shape;
  }
  if (IsConvolution(site.op) && (operand == 2 || role == 'b') && site.shapes[weights]) {
    const Ints& weight = *site.shapes[weights];
    return Ints{transposes ? SizeAt(weight, 1) * group : SizeAt(weight, 0)};
  }
  if (IsAmong(site.op, {"BatchNormalization", "InstanceNormalization", "GroupNormalization"}) &&
      operand > 0)
    return Ints{SizeAt(x, 1)};
  if (site.op.starts_with("Scatter") && operand == 2 && site.shapes[1]) {
    Ints shape = *site.shapes[1];
    if (site.op != "ScatterND" || shape.empty() || shape.back() > std::ssize(x)) return shape;
    const int64_t depth = shape.back();
    shape.pop_back();
    shape.insert(shape.end(), x.begin() + depth, x.end());
    return shape;
  }
  if (IsAmong(site.op, {"MatMul", "Gemm", "MatMulInteger", "QLinearMatMul", "QuantizedMatMul",
                        "FullyConnected"}) &&
      operand == weights) {
    const int64_t inner = SizeAt(x, IntOr(site, "transA", 0) != 0 ? 0 : -1);
    Ints shape = {inner, choices.Of(key + " columns", {1, 2, 3, inner})};
    if (IntOr(site, "transB", 0) != 0) std::swap(shape[0], shape[1]);
    if (site.op == "Gemm") return shape;
    const int64_t form = choices.Of(key + " form", {0, 0, 0, 1, 2, 3});
    if (form == 1) shape.pop_back();
    if (form == 2) shape.insert(shape.begin(), SizeAt(x, -3));
    if (form == 3 && x.size() > 2) shape.insert(shape.begin(), x.begin(), x.end() - 2);
    return shape;
  }
  if (site.op == "Concat" && !x.empty()) {
    Ints shape = x;
    const int64_t rank = std::ssize(x);
    if (choices.OneIn(key + " differs", 2))
      shape[(IntOr(site, "axis", 0) % rank + rank) % rank] = choices.Of(key, {1, 2, 3});
    return shape;
  }
  if (IsAmong(site.op, {"Clip", "Pad", "Dropout", "Range"}) && operand > 0) return Ints{};
  return std::nullopt;
}

std::vector<std::string> Words(const std::string& op, const std::string& attribute) {
  if (attribute == "auto_pad") return {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
  if (attribute == "approximate") return {"none", "tanh"};
  if (attribute == "direction" && IsRecurrent(op)) return {"forward", "reverse", "bidirectional"};
  if (attribute == "direction") return {"LEFT", "RIGHT"};
  if (attribute == "reduction") return {"none", "add", "mul", "max"};
  if (attribute == "nearest_mode") return {"floor", "ceil", "round_prefer_floor"};
  if (attribute == "coordinate_transformation_mode")
    return {"half_pixel", "asymmetric", "align_corners"};
  if (attribute != "mode") return {};
  if (op == "Pad") return {"constant", "reflect", "edge"};
  if (op == "DepthToSpace") return {"DCR", "CRD"};
  return {"nearest", "linear"};
}

}  // namespace

bool TakesImages(const std::string& op) {
  return op.ends_with("Pool") || IsConvolution(op) ||
         IsAmong(op, {"InstanceNormalization", "DepthToSpace", "SpaceToDepth", "LRN"});
}

DType DemandedType(const std::string& op, size_t operand) {
  if (IsAmong(op, {"Not", "And", "Or", "Xor"}) || (op == "Where" && operand == 0))
    return DType::kBool;
  const char role = QuantizedRole(op, operand);
  if (role == 'l' || role == 'z') return DType::kUInt8;
  if (role == 'b' || (IsRecurrent(op) && operand == 4)) return DType::kInt32;
  if ((role == 's' && op != "QuantizeLinear") || op.starts_with("Quantized"))
    return DType::kFloat32;
  if (op == "Dropout" && operand == 2) return DType::kBool;
  if (op == "Resize" && operand >= 2) return operand == 2 ? DType::kFloat32 : DType::kInt64;
  const bool is_index = operand == 1 && (op.starts_with("Gather") || op.starts_with("Scatter") ||
                                         IsAmong(op, {"Expand", "TopK", "CumSum", "Trilu"}));
  return is_index || !ListName(op, operand).empty() ? DType::kInt64 : DType::kUnknown;
}

bool IsParameter(const std::string& op, size_t operand) {
  const char role = QuantizedRole(op, operand);
  return role == 's' || role == 'z' || DemandedType(op, operand) == DType::kInt64;
}

bool IsPositive(const std::string& op, size_t operand) {
  return QuantizedRole(op, operand) == 's' || (op == "BatchNormalization" && operand == 4);
}

Ints GuessSizes(Choices& choices, const std::string& key, int64_t rank, const Ints& like) {
  Ints sizes;
  for (int64_t axis = -rank; axis < 0; ++axis) {
    const int64_t usual = SizeAt(like, axis);
    sizes.push_back(choices.Of(Format("{} size {}", key, axis), {1, usual, usual, usual, 2, 3}));
  }
  return sizes;
}

Ints GuessShape(Choices& choices, const std::string& key, const Site& site, size_t operand) {
  if (std::optional<Ints> shape = DemandedShape(choices, key, site, operand)) return *shape;
  const Ints& like = site.like;
  const int64_t rank = std::ssize(like);
  if (operand == 0 && !choices.OneIn(key + " differs", 4)) return like;
  switch (choices.Below(key + " form", 8)) {
    case 0:
      return {};
    case 1:
      return {SizeAt(like, -1)};
    case 2:
    case 3:
      return like;
    case 4: {
      // One number for each place along one axis, as a bias has.
      Ints shape(1 + choices.Below(key + " rank", rank + 1), 1);
      const int64_t axis = choices.Below(key + " axis", std::ssize(shape));
      shape[axis] = SizeAt(like, axis - std::ssize(shape));
      return shape;
    }
    default:
      return GuessSizes(choices, key, choices.Below(key + " rank", rank + 2), like);
  }
}

std::optional<Tensor> GuessIndices(Choices& choices, const std::string& key, const Site& site,
                                   size_t operand) {
  const int64_t rank = std::ssize(site.like);
  if (site.op == "Resize" && operand >= 2) {
    std::vector<double> numbers;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const bool stays = rank > 2 && axis < 2;
      const double factor =
          stays ? 1 : choices.Among<double>(Format("{} {}", key, axis), {1, 2, 2, 1.5, 0.5});
      numbers.push_back(operand == 2 ? factor : std::ceil(factor * site.like[axis]));
    }
    return Tensor::FromDoubles(DType::kFloat32, {rank}, numbers);
  }
  if (DemandedType(site.op, operand) != DType::kInt64) return std::nullopt;
  if (const std::optional<Ints> list = NamedList(choices, key, site, ListName(site.op, operand)))
    return Tensor::OfInts(*list);
  if (site.op == "Expand") {
    return Tensor::OfInts(
        GuessSizes(choices, key, choices.Below(key + " rank", rank + 2), site.like));
  }
  if (site.op == "TopK") return Tensor::OfInts({choices.Of(key, {1, 2})});
  const bool is_scalar = IsAmong(site.op, {"CumSum", "Trilu"});
  const int64_t index_rank = site.op.ends_with("Elements") ? rank
                             : is_scalar                   ? 0
                                                           : choices.Below(key + " rank", 3);
  const Ints shape = ListOf(choices, key + " size", index_rank, {1, 2});
  Ints indices = ListOf(choices, key, ElementCount(shape), {0, 1, -1});
  if (indices.size() > 1 && choices.OneIn(key + " counts up", 3))
    std::iota(indices.begin(), indices.end(), 0);
  return Tensor::FromInts(DType::kInt64, shape, indices);
}

std::optional<Attribute> GuessAttribute(Choices& choices, const std::string& key, const Site& site,
                                        const std::string& name, Attribute::Kind kind,
                                        const std::vector<double>& numbers) {
  if (choices.OneIn(key + " unset", 8)) return std::nullopt;
  if (const std::optional<Ints> list = NamedList(choices, key, site, name)) return *list;
  if (const std::vector<std::string> words = Words(site.op, name); !words.empty())
    return choices.Among(key, words);
  const int64_t rank = std::ssize(site.like);
  if (IsAmong(name, {"axis", "start", "end"})) {
    const int64_t axis = choices.Below(key, rank + (site.op == "Flatten" ? 1 : 0));
    return choices.OneIn(key + " from the end", 2) ? axis - rank : axis;
  }
  if (name == "to") {
    return choices.Among<DType>(key, {DType::kFloat32, DType::kInt64, DType::kFloat16, DType::kBool,
                                      DType::kFloat64, DType::kInt32, DType::kUInt8});
  }
  if (name == "group") return choices.Of(key, {1, 2, SizeAt(site.like, 1)});
  if (name == "num_outputs") return site.results;
  if (name == "epsilon") return choices.Among<double>(key, {1e-5, 1e-3, 0.25});
  if (IsAmong(name, {"stash_type", "output_dtype", "precision", "block_size"})) return std::nullopt;
  if (IsAmong(name, {"blocksize", "size", "p", "num_groups", "hidden_size"}))
    return choices.Of(key, {1, 2});
  if (kind == Attribute::Kind::kInt) return choices.Below(key, 2);
  if (kind == Attribute::Kind::kFloat) return choices.Among(key, numbers);
  return std::nullopt;
}

}  // namespace tenon::rule_testing
