#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <cmath>

#include "eval/indexing.h"
#include "formats/npz/npy.h"
#include "passes/surgery/steps.h"
#include "support/make_error.h"

namespace tenon::surgery {
namespace {

// "1.5", "true", "1,2,3" or "[[1, 2], [3, 4]]", as a flat list.
Tensor ParseValues(std::string text, DType dtype) {
  std::erase_if(text, [](char c) { return c == '[' || c == ']' || c == ' '; });
  llvm::SmallVector<llvm::StringRef> items;
  if (!text.empty()) llvm::StringRef(text).split(items, ',');
  Tensor tensor = Tensor::Allocate(dtype, {std::ssize(items)});
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const llvm::StringRef item = items[i].equals_insensitive("true")    ? "1"
                                 : items[i].equals_insensitive("false") ? "0"
                                                                        : items[i];
    double real = 0;
    int64_t whole = 0;
    bool fits = false;
    if (IsFloat(dtype) && !item.getAsDouble(real)) {
      tensor.WriteDoubles(i, 1, &real);
      fits = std::isfinite(tensor.DoubleAt(i)) == std::isfinite(real);
    } else if (!item.getAsInteger(10, whole)) {
      tensor.WriteInts(i, 1, &whole);
      fits = tensor.IntAt(i) == whole && (whole >= 0 || IsSigned(dtype));
    }
    if (!fits)
      throw InvalidArgument("'{}' is not a value of type {}", std::string_view(items[i]),
                            ToString(dtype));
  }
  return tensor;
}

// One value fills the input, and a list is laid out in its shape.
Tensor Shaped(const Tensor& values, const Type& type) {
  if (const std::optional<Ints> shape = type.FixedShape()) {
    return values.size() == 1 ? BroadcastTo(values.Reshaped({}), *shape) : values.Reshaped(*shape);
  }
  if (type.rank() != 1 || values.size() == 1) {
    throw InvalidArgument("its shape is not fixed")
        .WithHint("Fix it with --shape or --dim, or give the value as an .npy file.");
  }
  return values;
}

void ReplaceInput(Rewriter& rewriter, Value& input, const Tensor& value, const std::string& name) {
  Graph& graph = rewriter.graph();
  rewriter.Rewrite(graph.returns(), [&] {
    rewriter.ReplaceAllUses(input, *rewriter.Constant(value, name));
    rewriter.RemoveInput(graph, input.index());
  });
}

}  // namespace

void MakeConstant(Rewriter& rewriter, const std::string& name, const std::string& text) {
  Value& input = FindInput(rewriter.graph(), name);
  try {
    ReplaceInput(rewriter, input, ParseConstant(text, input.type()), "const");
  } catch (const Error& error) {
    throw error.At(Format("cannot make a constant of input '{}'", name));
  }
}

void MakeDefaultsConstant(Rewriter& rewriter) {
  Graph& graph = rewriter.graph();
  // From the end, since removing an input moves those after it.
  for (size_t index = graph.inputs().size(); index-- > 0;) {
    const Port port = graph.input_ports()[index];
    if (port.default_value.defined())
      ReplaceInput(rewriter, *graph.inputs()[index], port.default_value, port.name);
  }
}

}  // namespace tenon::surgery

tenon::Tensor tenon::ParseConstant(const std::string& text, const Type& type) {
  Tensor value = text.ends_with(".npy")
                     ? ReadNpy(text)
                     : surgery::Shaped(surgery::ParseValues(text, type.dtype), type);
  if (!Compatible(type, Type::Of(value)))
    throw InvalidArgument("'{}' holds {}", text, ToString(value, 0));
  return value;
}
