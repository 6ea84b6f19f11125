#include "passes/movement/size_table.h"

#include <llvm/ADT/StringMap.h>

#include <algorithm>

#include "ir/walk.h"
#include "ops/interfaces.h"
#include "ops/tensor/reshaping.h"

namespace tenon::movement {
namespace {

bool HasKnownElements(const Type& type) {
  return type.IsTensor() && type.elements && !type.elements->empty() && type.FixedShape() &&
         std::all_of(type.elements->begin(), type.elements->end(),
                     [](const Dim& element) { return element.IsKnown(); });
}

Type ListOf(Dims elements) {
  Type type = Type::OfTensor(DType::kInt64, Dims{std::ssize(elements)});
  type.elements = std::move(elements);
  return type;
}

// Some sizes of one tensor.
struct Reading {
  Value* tensor;
  Ints axes;
};

// Both tables are keyed by text, which two symbols may share, so what is found is checked.
class SizeTable {
 public:
  SizeTable(Rewriter& rewriter, const Target& target) : rewriter_(rewriter), target_(target) {}

  void Sweep(const Graph& graph) {
    for (Value* input : graph.inputs()) AddSource(*input, graph.returns());
    std::vector<Node*> nodes;
    for (Node& node : graph.nodes()) nodes.push_back(&node);
    for (Node* node : nodes) {
      if (node->erased()) continue;
      for (const std::unique_ptr<Graph>& body : node->bodies()) {
        // These graphs may read no value from outside.
        if (Has(*node, Trait::kOpaque) || Def(*node).Find<Grouping>()) {
          SizeTable(rewriter_, target_).Sweep(*body);
        } else {
          Sweep(*body);
        }
      }
      rewriter_.Refresh(*node);
      if (node->Is("Shape")) AddSource(*node->input(0), *node);
      for (Value* result : node->outputs()) {
        if (result->use_count() > 0 && HasKnownElements(result->type())) Visit(*node, *result);
      }
    }
  }

 private:
  // A source is an input, or a tensor whose shape is read anyway: a new reader of any other could
  // keep its producer from being fused.
  void AddSource(Value& tensor, Node& at) {
    if (!tensor.type().IsTensor() || !tensor.type().HasRank()) return;
    for (const Dim& size : *tensor.type().shape) {
      if (!size.IsKnown() || size.IsNumber()) continue;
      Value*& source = sources_[ToString(size)];
      if (!source || !IsAvailableAt(*source, at)) source = &tensor;
    }
  }

  Value* Find(const Type& type, Node& at) const {
    Value* found = values_.lookup(ToString(type));
    return found && IsAvailableAt(*found, at) && Identical(found->type(), type) ? found : nullptr;
  }

  Value* Remember(Value* value) {
    values_[ToString(value->type())] = value;
    return value;
  }

  void Visit(Node& node, Value& result) {
    const Type type = result.type();
    const auto replace = [&](const std::function<Value*()>& build) {
      return rewriter_.Rewrite(node, [&] { rewriter_.ReplaceAllUses(result, *build()); });
    };
    if (Value* earlier = Find(type, node)) {
      replace([&] { return earlier; });
      return;
    }
    if (type.dtype == DType::kInt64 && type.rank() <= 1) {
      if (const std::optional<Reading> reading = FindReading(*type.elements, node)) {
        if (!IsDirect(node, *reading) && replace([&] { return Read(*reading, type, node); }))
          return;
      } else if (const std::vector<Dims> pieces = CutIntoPieces(*type.elements, node);
                 IsWorthJoining(node, pieces) && replace([&] { return Join(pieces, node); })) {
        return;
      }
    }
    Remember(&result);
  }

  std::optional<Reading> FindReading(const Dims& sizes, Node& at) const {
    const auto symbolic =
        std::find_if(sizes.begin(), sizes.end(), [](const Dim& size) { return !size.IsNumber(); });
    Value* tensor = symbolic == sizes.end() ? nullptr : sources_.lookup(ToString(*symbolic));
    if (!tensor || !IsAvailableAt(*tensor, at)) return std::nullopt;
    const Dims& shape = *tensor->type().shape;
    Reading reading = {tensor, {}};
    const auto run = std::search(shape.begin(), shape.end(), sizes.begin(), sizes.end());
    for (int64_t i = 0; i < std::ssize(sizes); ++i) {
      const auto place =
          run != shape.end() ? run + i : std::find(shape.begin(), shape.end(), sizes[i]);
      if (place == shape.end()) return std::nullopt;
      reading.axes.push_back(place - shape.begin());
    }
    return reading;
  }

  // The attributes of a Shape that gives just these sizes, if the target has one.
  std::optional<Attributes> AsOneShape(const Reading& reading) const {
    const auto& [tensor, axes] = reading;
    for (int64_t i = 0; i < std::ssize(axes); ++i) {
      if (axes[i] != axes[0] + i) return std::nullopt;
    }
    if (std::ssize(axes) == tensor->rank()) return Attributes();
    const Attributes range = {{"start", axes.front()}, {"end", axes.back() + 1}};
    if (!target_.CanWrite(rewriter_.model(), "Shape", tensor->dtype(), range)) return std::nullopt;
    return range;
  }

  // Whether `node` is already what Read would make, or as good.
  bool IsDirect(Node& node, const Reading& reading) const {
    if (node.Is("Shape")) return node.input(0) == reading.tensor || !AsOneShape(reading);
    if (!node.Is("Gather") && !node.Is("Slice")) return false;
    const Value* list = node.input(0);
    const Node* shape = list->ProducedBy("Shape");
    const bool is_its_shape = (shape && shape->input(0) == reading.tensor) ||
                              list == Find(ListOf(*reading.tensor->type().shape), node);
    return is_its_shape &&
           (node.output()->rank() == 0 || list->use_count() > 1 || !AsOneShape(reading));
  }

  Value* Read(const Reading& reading, const Type& type, Node& at) {
    const std::optional<Attributes> range = type.rank() == 1 ? AsOneShape(reading) : std::nullopt;
    if (range) return Remember(rewriter_.Emit("Shape", {reading.tensor}, *range));
    Value* shape = Find(ListOf(*reading.tensor->type().shape), at);
    if (!shape) shape = Remember(rewriter_.Emit("Shape", {reading.tensor}));
    const Tensor axes = Tensor::FromInts(DType::kInt64, *type.FixedShape(), reading.axes);
    return Remember(rewriter_.Emit("Gather", {shape, rewriter_.Constant(axes)}));
  }

  // Runs that are numbers, or at hand, or a tensor's sizes; none if some element is in no such run.
  std::vector<Dims> CutIntoPieces(const Dims& elements, Node& at) const {
    std::vector<Dims> pieces;
    for (auto first = elements.begin(); first != elements.end();
         first += std::ssize(pieces.back())) {
      const auto last = std::find_if(first, elements.end(), [&](const Dim& element) {
        return element.IsNumber() != first->IsNumber();
      });
      Dims run(first, last);
      while (!run.empty() && !first->IsNumber() && !Find(ListOf(run), at) &&
             !FindReading(run, at)) {
        run.pop_back();
      }
      if (run.empty()) return {};
      pieces.push_back(std::move(run));
    }
    return pieces;
  }

  static bool IsWorthJoining(const Node& node, const std::vector<Dims>& pieces) {
    if (pieces.size() < 2) return false;
    if (node.Is("Concat")) return pieces.size() < node.inputs().size();
    // A Shape, and one step from it, is shorter than any Concat.
    return !node.Is("Shape") && std::none_of(node.inputs().begin(), node.inputs().end(),
                                             [](auto* x) { return x && x->ProducedBy("Shape"); });
  }

  Value* Join(const std::vector<Dims>& pieces, Node& at) {
    Values operands;
    for (const Dims& piece : pieces) {
      const std::optional<Ints> numbers = ToNumbers(piece);
      Value* operand = numbers ? rewriter_.IntList(*numbers) : Find(ListOf(piece), at);
      operands.push_back(operand ? operand : Read(*FindReading(piece, at), ListOf(piece), at));
    }
    return Remember(rewriter_.Emit("Concat", operands, {{"axis", 0}}));
  }

  Rewriter& rewriter_;
  const Target& target_;
  llvm::StringMap<Value*> values_;
  llvm::StringMap<Value*> sources_;
};

}  // namespace

void ComputeSizesOnce(Rewriter& rewriter, const Target& target) {
  SizeTable(rewriter, target).Sweep(rewriter.model().graph());
}

}  // namespace tenon::movement
