#include "verify/rules/instance.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "support/make_error.h"
#include "verify/rules/operands.h"

namespace tenon::rule_testing {
namespace {

constexpr int kTriesPerNode = 6;
constexpr int64_t kMostElements = 1 << 16;

// A name that the wildcards of `glob` match.
std::string Spelt(std::string glob) {
  std::ranges::replace_if(glob, [](char c) { return c == '*' || c == '?'; }, 'a');
  return glob;
}

// Runtimes disagree on a window that holds nothing but padding, or is larger than the image.
bool HasHollowWindow(const Node& node) {
  if (!node.op().name.ends_with("Pool") || !node.FindAttr("kernel_shape")) return false;
  const Ints kernel = node.IntsOr("kernel_shape", {}), pads = node.IntsOr("pads", {});
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] >= kernel[i % kernel.size()]) return true;
  }
  return node.output()->dim(0) != 0 && node.output()->type().ElementCount() == 0;
}

// Builds a draft with fixed sizes, node by node, guessing again where an operator refuses. The
// instance is a copy of what the draft's outputs need.
class InstanceBuilder {
 public:
  InstanceBuilder(const Sketch& sketch, const std::shared_ptr<const OpRegistry>& ops,
                  const Target& target, Choices& choices)
      : sketch_(sketch), target_(target), choices_(choices), draft_(ops), builder_(draft_.graph()) {
    llvm::append_range(numbers_, sketch.numbers);
  }

  Instance Build() {
    draft_.info().opsets[""] = choices_.Of("opset", {23, 23, 24, 17});
    ChooseUsualType();
    for (const WrittenNode& node : sketch_.match.nodes) {
      if (node.IsConstant()) {
        constants_[node.outputs[0]] = &node;
      } else if (node.IsChain()) {
        AddChain(node);
      } else {
        AddWithRetries(node);
      }
    }
    Values outputs;
    for (const std::string& name : sketch_.match.outputs)
      llvm::append_range(outputs, bound_.values.at(name));
    return Copy(outputs);
  }

 private:
  struct Bound {
    std::map<std::string, Values> values;
    std::map<std::string, std::optional<Attribute>> attributes;
  };

  void ChooseUsualType() {
    dtype_ = choices_.Among<DType>(
        "type", {DType::kFloat32, DType::kFloat32, DType::kFloat32, DType::kFloat32, DType::kInt64,
                 DType::kInt32, DType::kFloat64, DType::kFloat16, DType::kUInt8, DType::kBool});
    const bool images = llvm::any_of(
        sketch_.match.nodes, [](const WrittenNode& node) { return TakesImages(node.name); });
    const int64_t rank =
        images ? choices_.Of("rank", {3, 4, 4}) : choices_.Of("rank", {0, 1, 2, 2, 2, 3, 3, 4, 5});
    const Ints sizes = rank > 4 ? Ints{1, 2} : Ints{1, 2, 2, 3, 3, 4};
    const bool square = choices_.OneIn("square", 4);
    for (int64_t axis = 0; axis < rank; ++axis)
      shape_.push_back(choices_.Of(Format("size {}", square ? 0 : axis), sizes));
    // Enough to be split into several blocks or groups.
    if (rank > 0 && choices_.OneIn("wide", 8)) shape_[images ? 1 : rank - 1] = 8;
    // A rule may hold only up to a size that it names.
    if (rank > 0 && !sketch_.sizes.empty() && choices_.OneIn("has a named size", 4)) {
      const int64_t named = choices_.Of("named size", sketch_.sizes);
      for (int64_t& size : shape_) size = std::min<int64_t>(size, named < 100 ? 2 : 1);
      shape_[choices_.Below("named axis", rank)] = named;
    }
    if (rank > 0 && choices_.OneIn("empty", 12))
      shape_[images ? 0 : choices_.Below("empty axis", rank)] = 0;
  }

  void AddChain(const WrittenNode& chain) {
    const std::string& name = chain.outputs[0];
    const Attribute *least = chain.attributes.Find("min"), *ops = chain.attributes.Find("ops");
    const int64_t steps = (least ? least->AsInt() : 0) + choices_.Below(name + " steps", 3);
    std::string last = chain.inputs[0];
    for (int64_t i = 0; i < steps && ops; ++i) {
      const std::string result = Format("{}_{}", name, i);
      const OpDef& def = draft_.ops().Get(choices_.Among(result + " op", ops->AsStrings()));
      WrittenNode step = {def.domain, def.name, {last}, {result}};
      const size_t count =
          def.input_count().min + choices_.Below(result + " operands", 2) *
                                      (def.input_count().max > def.input_count().min ? 1 : 0);
      while (step.inputs.size() < count)
        step.inputs.push_back(Format("{}_{}", result, step.inputs.size()));
      for (const OpDef::AttrSpec& spec : def.attribute_specs())
        step.references[spec.name] = result + " " + spec.name;
      step.label = chain.label;
      AddWithRetries(step);
      last = result;
    }
    if (!bound_.values.contains(last))
      bound_.values[last] = {Leaf(last, last, {.op = "", .like = shape_}, 0, dtype_)};
    bound_.values[name] = bound_.values.at(last);
  }

  void AddWithRetries(const WrittenNode& written) {
    const WrittenOperator op(written, draft_);
    const Bound before = bound_;
    const size_t mark = choices_.Mark();
    for (int tries = 1;; ++tries) {
      try {
        return Add(written, op);
      } catch (const Error&) {
        if (tries == kTriesPerNode || !choices_.Retract(mark)) throw;
        bound_ = before;
      }
    }
  }

  int64_t Length(const std::string& list, int64_t least) {
    if (const auto known = bound_.values.find(list); known != bound_.values.end())
      return std::ssize(known->second);
    return Whole(list + " count", sketch_.Test(list, "count"), {double(least), 2, 3});
  }

  // A count or a size within `bounds`, if there are any.
  int64_t Whole(const std::string& key, const std::optional<JsonReader>& bounds,
                std::vector<double> options) {
    if (bounds) options = NumbersWithin(*bounds, options);
    std::erase_if(options,
                  [](double x) { return x < 0 || x > kMostElements || x != std::floor(x); });
    if (options.empty()) throw InvalidArgument("no small number suits the {}", key);
    return static_cast<int64_t>(choices_.Among(key, options));
  }

  void Add(const WrittenNode& written, const WrittenOperator& op) {
    const std::string& first = written.outputs[0];
    int64_t nodes = 1;
    if (written.IsRepeated()) nodes = Length(*llvm::find_if(written.inputs, IsListName), 1);
    const bool lists_results = IsListName(first) && !written.IsRepeated();
    const size_t results = lists_results ? Length(first, 2) : written.outputs.size();
    for (const std::string& name : written.outputs) bound_.values[name];
    for (int64_t i = 0; i < nodes; ++i) {
      // Each operand is one value of a name.
      std::vector<std::pair<std::string, size_t>> slots;
      for (const std::string& name : written.inputs) {
        const bool is_run = IsListName(name) && !written.IsRepeated();
        const int64_t count = is_run ? Length(name, written.inputs.size() > 1 ? 0 : 1) : 1;
        if (count == 0) bound_.values[name];
        for (int64_t k = 0; k < count; ++k) slots.emplace_back(name, IsListName(name) ? i + k : 0);
      }
      const Node& node = AddNode(written, op, slots, results);
      for (size_t k = 0; k < results; ++k) {
        const std::string& name = written.outputs[lists_results ? 0 : k];
        if (name.empty() || !node.output(k)) continue;
        names_[node.output(k)] = ItemName(name, bound_.values[name].size());
        bound_.values[name].push_back(node.output(k));
      }
      labels_[&node] = written.label;
    }
  }

  static std::string ItemName(const std::string& name, size_t index) {
    return IsListName(name) ? Format("{}{}", name.substr(0, name.size() - 3), index) : name;
  }

  Value* Known(const std::string& name, size_t index = 0) const {
    const auto found = bound_.values.find(name);
    return found != bound_.values.end() && index < found->second.size() ? found->second[index]
                                                                        : nullptr;
  }

  const Node& AddNode(const WrittenNode& written, const WrittenOperator& op,
                      const std::vector<std::pair<std::string, size_t>>& slots, size_t results) {
    Site site = {written.name, written.attributes, {}, shape_, results};
    site.shapes.resize(slots.size());
    Values operands(slots.size());
    DType dtype = DType::kUnknown;
    bool has_like = false, has_attributes = false;
    const auto note = [&](size_t i, Value* value) {
      if (!(operands[i] = value)) return;
      site.shapes[i] = value->type().FixedShape();
      const DType demanded = DemandedType(site.op, i);
      if (demanded == DType::kUnknown && dtype == DType::kUnknown) dtype = value->dtype();
      if (!site.shapes[i] || IsParameter(site.op, i) || (has_like && i > 0)) return;
      site.like = *site.shapes[i];
      has_like = true;
    };
    for (size_t i = 0; i < slots.size(); ++i) note(i, Known(slots[i].first, slots[i].second));
    for (size_t i = 0; i < slots.size(); ++i) {
      const auto& [name, index] = slots[i];
      if (!Known(name, index) && !name.empty() &&
          !(sketch_.optional.contains(name) && choices_.Below(name + " given", 2) == 0)) {
        Value* leaf =
            Leaf(name, ItemName(name, index), site, i, dtype == DType::kUnknown ? dtype_ : dtype);
        bound_.values[name].push_back(leaf);
      }
      note(i, Known(name, index));
      // Attributes go by the first operand, and the other operands by both.
      if (!std::exchange(has_attributes, true)) SetAttributes(written, op, site);
    }
    if (site.op == "Split" && slots.size() == 1 && !site.attributes.Find("split") &&
        draft_.info().opsets.at("") >= 18)
      site.attributes.Set("num_outputs", results);
    const Node& node = op.Emit(builder_, operands, site.attributes, results);
    if (ProvablyLess(kMostElements, node.output()->type().ElementCount()))
      throw ResourceExhausted("the result of {} is too large", Describe(node));
    if (HasHollowWindow(node)) throw InvalidArgument("{} has an empty window", Describe(node));
    // Type rules allow more element types than the standard does.
    if (node.op().domain.empty() && node.input(0)) {
      const Verdict verdict = target_.CanWrite(draft_, node.op().id, node.input(0)->dtype());
      if (!verdict) throw InvalidArgument("{}", verdict.reason());
    }
    return node;
  }

  void SetAttributes(const WrittenNode& written, const WrittenOperator& op, Site& site) {
    const OpDef* def = draft_.ops().Find(op.ids()[0]);
    for (const auto& [name, bound_name] : written.references) {
      const auto [entry, is_new] = bound_.attributes.try_emplace(bound_name);
      if (is_new) {
        // Those that later became operands are floats, or else are known by name.
        Attribute::Kind kind = Attribute::Kind::kFloat;
        if (def) {
          for (const OpDef::AttrSpec& spec : def->attribute_specs())
            kind = spec.name == name ? spec.kind : kind;
        }
        if (name == "axes" || name == "split" || name == "pads") kind = Attribute::Kind::kInts;
        entry->second = ChooseAttribute("@" + bound_name, site, name, kind);
      }
      if (entry->second) site.attributes.Set(name, *entry->second);
    }
  }

  std::optional<Attribute> ChooseAttribute(const std::string& key, const Site& site,
                                           const std::string& name, Attribute::Kind kind) {
    const auto equals = sketch_.Test(key, "equals"), within = sketch_.Test(key, "within");
    if (equals && kind == Attribute::Kind::kString) return equals->String();
    if (equals && kind == Attribute::Kind::kStrings) return equals->Strings();
    if (equals && !(sketch_.Test(key, "axis_of") && choices_.OneIn(key + " respelt", 2))) {
      const std::vector<double> numbers = NumbersIn(*equals);
      if (kind == Attribute::Kind::kInts) return Ints(numbers.begin(), numbers.end());
      if (equals->IsArray()) return std::vector<float>(numbers.begin(), numbers.end());
      if (kind == Attribute::Kind::kInt) return static_cast<int64_t>(numbers[0]);
      return numbers[0];
    }
    const std::vector<double> numbers = within ? NumbersWithin(*within, numbers_) : numbers_;
    if (numbers.empty()) return std::nullopt;
    if (within && kind == Attribute::Kind::kFloat) return choices_.Among(key, numbers);
    return GuessAttribute(choices_, key, site, name, kind, numbers);
  }

  // The value that a test such as "same_shape" compares `name` with, if it is built.
  Value* Peer(const std::string& name, const char* test) const {
    const std::optional<JsonReader> other = sketch_.Test(name, test);
    return other ? Known(other->String()) : nullptr;
  }

  DType TypeOfLeaf(const std::string& name, const std::string& key, const Site& site,
                   size_t operand, DType usual) {
    if (const Value* peer = Peer(name, "same_type")) return peer->dtype();
    if (const auto types = sketch_.Test(name, "type")) {
      const std::string type = choices_.Among(
          key + " type", types->IsArray() ? types->Strings() : std::vector{types->String()});
      return ParseDType(type).value_or(type == "double" ? DType::kFloat64 : DType::kFloat32);
    }
    const DType demanded = DemandedType(site.op, operand);
    if (demanded == DType::kUInt8)
      return choices_.Among<DType>("type of levels", {DType::kUInt8, DType::kInt8});
    if (demanded != DType::kUnknown) return demanded;
    if (operand == 0 || !choices_.OneIn(key + " has its own type", 8)) return usual;
    return choices_.Among<DType>(key + " type", {DType::kFloat32, DType::kInt64, DType::kInt8});
  }

  Ints ShapeAsWritten(const JsonReader& written, const std::string& key, const Ints& guess) {
    Ints shape;
    const std::vector<JsonReader> items = written.Items();
    for (const JsonReader& item : items) {
      const std::string axis = Format("{} size {}", key, shape.size());
      if (!item.IsString()) {
        shape.push_back(Whole(axis, item, {1, 2, 3}));
      } else if (item.String() == "...") {
        llvm::append_range(shape, GuessSizes(choices_, key, choices_.Below(axis, 3), {}));
      } else if (guess.size() == items.size() && !choices_.OneIn(axis + " is free", 3)) {
        shape.push_back(guess[shape.size()]);
      } else {
        shape.push_back(choices_.Of(item.String() == "?" ? axis : item.String(), {1, 2, 3}));
      }
    }
    return shape;
  }

  Ints ShapeOfLeaf(const std::string& name, const std::string& key, const Site& site,
                   size_t operand) {
    if (const Value* peer = Peer(name, "same_shape"); peer && peer->type().FixedShape())
      return *peer->type().FixedShape();
    Ints shape = GuessShape(choices_, key, site, operand);
    if (const auto written = sketch_.Test(name, "shape"))
      return ShapeAsWritten(*written, key, shape);
    if (const auto ranks = sketch_.Test(name, "rank");
        ranks && !llvm::is_contained(NumbersWithin(*ranks, {double(shape.size())}), shape.size()))
      shape = GuessSizes(choices_, key, Whole(key + " ranks", ranks, {0, 1, 2, 3, 4}), site.like);
    if (const auto counts = sketch_.Test(name, "elements")) {
      const auto count = static_cast<double>(ElementCount(shape));
      if (llvm::is_contained(NumbersWithin(*counts, {count}), count)) return shape;
      shape.assign(std::max<size_t>(shape.size(), 1), 1);
      shape.back() = Whole(key + " elements", counts, {1, 2, 3});
    }
    return shape;
  }

  // Axes, sizes or indices, kept within the rule's bounds. Empty for any other operand.
  std::optional<Tensor> Indices(const std::string& name, const std::string& key, const Site& site,
                                size_t operand) {
    std::optional<Tensor> guess = GuessIndices(choices_, key, site, operand);
    const std::optional<JsonReader> within = sketch_.Test(name, "within");
    if (!guess || !within || !choices_.OneIn(key + " is near its bounds", 2)) return guess;
    const std::vector<double> options = NumbersWithin(*within, {});
    if (options.empty()) return guess;
    return Tensor::Full(guess->dtype(), guess->shape(), choices_.Among(key + " bound", options));
  }

  // The constant that the rule spells out, if it does.
  std::optional<Tensor> Literal(const std::string& name, const std::string& key, const Site& site,
                                size_t operand, DType dtype) {
    if (const Value* peer = Peer(name, "same_value"); peer && peer->constant())
      return *peer->constant();
    const std::optional<Tensor> indices = Indices(name, key, site, operand);
    const auto written = constants_.find(name);
    if (written != constants_.end() && written->second->references.empty()) {
      Tensor tensor = WrittenConstant(written->second->attributes);
      if (tensor.dtype() != dtype) tensor = tensor.Cast(dtype);
      if (tensor.size() != 1 || !choices_.OneIn(key + " has another rank", 4)) return tensor;
      return tensor.Reshaped(Ints(choices_.Below(key + " ones", 4), 1));
    }
    const std::optional<JsonReader> equals = sketch_.Test(name, "equals");
    if (!equals) return indices ? std::optional(indices->Cast(dtype)) : std::nullopt;
    Ints shape = indices ? indices->shape() : ShapeOfLeaf(name, key, site, operand);
    const std::vector<double> numbers = NumbersIn(*equals);
    if (equals->IsArray()) {
      if (ElementCount(shape) != std::ssize(numbers)) shape = {std::ssize(numbers)};
      return Tensor::FromDoubles(dtype, shape, numbers);
    }
    const std::optional<JsonReader> tolerance = sketch_.Test(name, "tolerance");
    const double off = tolerance ? choices_.Among<double>(key + " off", {0, 0.9, -0.9}) : 0;
    return Tensor::Full(dtype, shape,
                        numbers[0] * (1 + (tolerance ? off * tolerance->Number() : 0)));
  }

  // Empty if the rule leaves it open.
  std::optional<bool> MustBeConstant(const std::string& name) const {
    if (const auto constant = sketch_.Test(name, "constant")) return constant->Bool();
    if (constants_.contains(name) || sketch_.Test(name, "within") || sketch_.Test(name, "equals") ||
        sketch_.Test(name, "same_value"))
      return true;
    return std::nullopt;
  }

  bool IsConstantLeaf(const std::string& name, const std::string& key) {
    if (const std::optional<bool> must = MustBeConstant(name)) return *must;
    // None, all but the first, or any.
    const int64_t which = choices_.Below("constants", 3);
    return which == 1 ? !draft_.graph().inputs().empty()
                      : which == 2 && choices_.OneIn(key + " is constant", 2);
  }

  Value* Leaf(const std::string& name, const std::string& key, const Site& site, size_t operand,
              DType usual) {
    const DType dtype = TypeOfLeaf(name, key, site, operand, usual);
    if (!IsNumeric(dtype)) throw Unimplemented("no values of type {} are made", ToString(dtype));
    if (std::optional<Tensor> literal = Literal(name, key, site, operand, dtype)) {
      Value* value = builder_.Constant(*std::move(literal), key);
      const std::optional<bool> must = MustBeConstant(name);
      if (must ? !*must : choices_.OneIn(key + " is fed", 8)) fed_.insert(value);
      return value;
    }
    const Ints shape = ShapeOfLeaf(name, key, site, operand);
    if (ElementCount(shape) > kMostElements) throw ResourceExhausted("'{}' is too large", key);
    const bool is_positive = IsPositive(site.op, operand);
    if (!is_positive && !IsConstantLeaf(name, key))
      return builder_.AddInput(key, Type::OfTensor(dtype, ToDims(shape)));

    const std::optional<JsonReader> within = sketch_.Test(name, "within");
    std::vector<double> options = within ? NumbersWithin(*within, numbers_) : numbers_;
    std::erase_if(options,
                  [&](double x) { return is_positive ? x <= 0 : x < 0 && !IsSigned(dtype); });
    if (options.empty()) throw InvalidArgument("no number suits '{}'", key);
    // Many a rule is about a scale that does nothing.
    if (!within && choices_.OneIn("constants are ones", 16)) options = {1};
    std::vector<double> numbers(ElementCount(shape), choices_.Among(key + " value", options));
    if (const int64_t seed =
            choices_.Below(key + " values", sketch_.splats.contains(name) ? 1 : 4)) {
      Random random(seed + 4 * options.size() * bound_.values.size());
      for (size_t i = 1; i < numbers.size(); ++i) numbers[i] = options[random() % options.size()];
    }
    return builder_.Constant(Tensor::FromDoubles(dtype, shape, numbers), key);
  }

  Type Declared(const Value& input) {
    // None, all with a name for each size, or some with names of their own.
    const int64_t dynamic = choices_.Of("dynamic", {0, 0, 0, 1, 2});
    Dims dims = *input.type().shape;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const std::string name = Format("{}_{}", input.name(), axis);
      if (dynamic == 1) dims[axis] = Dim::Symbol(Format("n{}", dims[axis].number()));
      if (dynamic == 2 && choices_.OneIn(name + " is dynamic", 2)) dims[axis] = Dim::Symbol(name);
    }
    return Type::OfTensor(input.dtype(), dims);
  }

  Value* CopyLeaf(const Value& leaf, GraphBuilder& builder, Instance& instance) {
    const Tensor* constant = leaf.constant();
    if (constant && !fed_.contains(&leaf)) return builder.Constant(*constant, leaf.name());
    if (constant) instance.indices[instance.shapes.size()] = *constant;
    instance.shapes.push_back(*leaf.type().FixedShape());
    return builder.AddInput(
        leaf.name(), constant ? Type::OfTensor(leaf.dtype(), leaf.type().shape) : Declared(leaf));
  }

  Instance Copy(const Values& outputs) {
    llvm::DenseSet<const Value*> needed(outputs.begin(), outputs.end());
    std::vector<const Node*> nodes;
    for (const Node* node = draft_.graph().last(); node; node = node->previous()) {
      if (llvm::none_of(node->outputs(), [&](Value* value) { return needed.contains(value); }))
        continue;
      nodes.push_back(node);
      needed.insert(node->inputs().begin(), node->inputs().end());
    }
    Instance instance = {std::make_unique<Model>(draft_.shared_ops())};
    instance.model->info() = draft_.info();
    GraphBuilder builder(instance.model->graph());
    builder.NameGraph("instance");
    llvm::DenseMap<const Value*, Value*> copies;
    const auto copy = [&](const Values& values) {
      Values copied;
      for (const Value* value : values) {
        if (value && !copies.contains(value)) {
          copies[value] = CopyLeaf(*value, builder, instance);
        }
        copied.push_back(copies.lookup(value));
      }
      return copied;
    };
    for (const Node* node : llvm::reverse(nodes)) {
      NodeSpec spec = {&Def(*node), copy(node->inputs()), node->attributes(),
                       node->outputs().size()};
      for (const Value* result : node->outputs()) {
        spec.output_names.push_back(names_.lookup(result));
        instance.has_computed_sizes |= result && !result->type().FixedShape();
      }
      spec.name = Spelt(labels_.lookup(node));
      if (spec.name.empty() && !sketch_.scope.empty())
        spec.name = Spelt(sketch_.scope) + "/" + spec.output_names[0];
      for (Value* result : builder.EmitNode(std::move(spec)).outputs())
        copies[node->output(result->index())] = result;
    }
    builder.SetOutputs(copy(outputs));
    for (const auto& [name, value] : bound_.attributes) {
      if (value) instance.attributes.emplace(name, *value);
    }
    return instance;
  }

  const Sketch& sketch_;
  const Target& target_;
  Choices& choices_;
  Model draft_;
  GraphBuilder builder_;
  // What a value is like unless something says otherwise.
  DType dtype_ = DType::kFloat32;
  Ints shape_;
  // For constants and attributes.
  std::vector<double> numbers_ = {1, 2, -1, 0, 0.5, 3, -2, -0.5, 0.3, 1.7, 6, 20};
  std::map<std::string, const WrittenNode*> constants_;
  Bound bound_;
  // Constants of the draft, which needs their values for its shapes, but inputs of the instance.
  llvm::DenseSet<const Value*> fed_;
  llvm::DenseMap<const Value*, std::string> names_;
  llvm::DenseMap<const Node*, std::string> labels_;
};

}  // namespace

Instance BuildInstance(const Sketch& sketch, const std::shared_ptr<const OpRegistry>& ops,
                       const Target& target, Choices& choices) {
  return InstanceBuilder(sketch, ops, target, choices).Build();
}

}  // namespace tenon::rule_testing
