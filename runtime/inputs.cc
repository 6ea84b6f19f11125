#include "runtime/inputs.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringRef.h>

#include <string>

#include "support/make_error.h"

namespace tenon {
namespace {

// The size that a symbol has in this run, and the input that first gave it.
struct BoundSymbol {
  int64_t size;
  const std::string* input;
};

Error WrongShape(const std::string& name, const Type& type, const Ints& shape) {
  return InvalidArgument("input '{}' has shape {}, but the model takes {}", name,
                         ToString(ToDims(shape)), ToString(*type.shape));
}

void CheckKind(const std::string& name, const Type& type, const Datum& datum) {
  if (type.kind == Type::Kind::kUnknown) return;
  if (datum.IsMap() || datum.IsMapSequence())
    throw InvalidArgument("input '{}' is a map, but the model takes {}", name, ToString(type));
  if (datum.IsSequence() != (type.kind == Type::Kind::kSequence)) {
    throw InvalidArgument("input '{}' is a {}, but the model takes {}", name,
                          datum.IsSequence() ? "sequence" : "tensor", ToString(type));
  }
  if (type.dtype == DType::kUnknown || datum.dtype() == type.dtype) return;
  if (datum.IsSequence() && datum.sequence().empty()) return;
  throw InvalidArgument("input '{}' is {}, but the model takes {}", name, ToString(datum.dtype()),
                        ToString(type.dtype))
      .WithHint(Format("{}Convert the array to {}.",
                       datum.dtype() == DType::kFloat64 ? "NumPy makes float64 by default. " : "",
                       ToString(type.dtype)));
}

void CheckShape(const std::string& name, const Type& type, const Ints& shape,
                llvm::SmallDenseMap<llvm::StringRef, BoundSymbol>& symbols) {
  if (shape.size() != type.shape->size()) {
    throw WrongShape(name, type, shape)
        .WithHint(Format("It has {} axes and needs {}.", shape.size(), type.rank()));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& dim = (*type.shape)[axis];
    if (dim.IsNumber() && dim.number() != shape[axis]) {
      throw WrongShape(name, type, shape)
          .WithHint(Format("Axis {} is fixed at {}.", axis, dim.number()));
    }
    if (!dim.symbol()) continue;
    const BoundSymbol& bound =
        symbols.try_emplace(*dim.symbol(), BoundSymbol{shape[axis], &name}).first->second;
    if (bound.size != shape[axis]) {
      throw WrongShape(name, type, shape)
          .WithHint(Format("'{}' is {} in input '{}'.", *dim.symbol(), bound.size, *bound.input));
    }
  }
}

}  // namespace

std::vector<Datum> CheckedInputs(const Graph& graph, std::span<const Datum> inputs) {
  if (inputs.size() != graph.inputs().size()) {
    throw InvalidArgument("the model has {} inputs, but {} were given", graph.inputs().size(),
                          inputs.size());
  }
  std::vector<Datum> checked(inputs.begin(), inputs.end());
  llvm::SmallDenseMap<llvm::StringRef, BoundSymbol> symbols;
  for (size_t index = 0; index < checked.size(); ++index) {
    const Port& port = graph.input_ports()[index];
    const Type& type = graph.inputs()[index]->type();
    Datum& datum = checked[index];
    if (datum.IsNone()) datum = port.default_value;
    if (datum.IsNone()) {
      if (type.optional) continue;
      throw PreconditionNotMet("input '{}' is not set", port.name)
          .WithHint(Format("It takes {}.", ToString(type)));
    }
    CheckKind(port.name, type, datum);
    if (!type.HasRank()) continue;
    if (datum.IsTensor()) {
      CheckShape(port.name, type, datum.tensor().shape(), symbols);
      continue;
    }
    for (const Tensor& element : datum.sequence()) {
      CheckShape(port.name, type, element.shape(), symbols);
    }
  }
  return checked;
}

}  // namespace tenon
