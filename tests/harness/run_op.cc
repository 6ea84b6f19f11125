#include "tests/harness/run_op.h"

#include <cctype>

#include "ops/graph_builder.h"
#include "support/make_error.h"
#include "support/text.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

// "a, 3, ?".
Dims ParseDims(std::string_view text) {
  Dims dims;
  while (!text.empty()) {
    const std::string item(text.substr(0, text.find(',')));
    text.remove_prefix(std::min(text.find_first_not_of(", ", item.size()), text.size()));
    const bool number = item[0] == '-' || std::isdigit(item[0]) != 0;
    dims.push_back(item == "?" ? Dim() : number ? Dim(std::stoll(item)) : Dim::Symbol(item));
  }
  return dims;
}

std::string_view Between(std::string_view text, size_t open, size_t close) {
  return text.substr(open + 1, close - open - 1);
}

}  // namespace

std::vector<Datum> RunOpResults(std::string_view op, const std::vector<Datum>& inputs,
                                const Attributes& attributes, size_t output_count) {
  Model model(Ops());
  GraphBuilder builder(model.graph());
  Values operands;
  for (const Datum& input : inputs)
    operands.push_back(input.IsNone() ? nullptr : builder.AddInput("x", TypeOf(input)));
  const Node& node = builder.EmitNode(op, operands, attributes, output_count);
  builder.SetOutputs(node.outputs());
  return Reference()->Run(node, std::span(inputs).first(node.inputs().size()));
}

Tensor RunOp(std::string_view op, const std::vector<Datum>& inputs, const Attributes& attributes) {
  return RunOpResults(
             op, inputs, attributes,
             Ops()->Get(op).output_count().min > 1 ? Ops()->Get(op).output_count().min : 1)[0]
      .tensor();
}

Type ParseType(std::string_view text) {
  if (text == "?") return {};
  if (text.ends_with('>')) {
    Type type = ParseType(Between(text, text.find('<'), text.size() - 1));
    if (text.starts_with("optional")) type.optional = true;
    if (text.starts_with("sequence")) type.kind = Type::Kind::kSequence;
    return type;
  }
  const std::string_view sizes = Between(text, text.find('['), text.find(']'));
  Type type = Type::OfTensor(ParseDType(text.substr(0, text.find('['))).value_or(DType::kUnknown),
                             std::nullopt);
  if (sizes != "*") type.shape = ParseDims(sizes);
  if (text.find('=') != std::string_view::npos)
    type.elements = ParseDims(Between(text, text.rfind('['), text.rfind(']')));
  return type;
}

std::string TypeOp(std::string_view op, const std::vector<TypedOperand>& inputs,
                   const Attributes& attributes, size_t output_count) {
  Model model(Ops());
  GraphBuilder builder(model.graph());
  Values operands;
  for (const TypedOperand& input : inputs) {
    if (const Tensor* constant = std::get_if<Tensor>(&input)) {
      operands.push_back(builder.Constant(*constant));
    } else {
      const std::string_view text = std::get<const char*>(input);
      operands.push_back(text.empty() ? nullptr : builder.AddInput("x", ParseType(text)));
    }
  }
  std::vector<std::string> types;
  for (const Value* result : builder.EmitNode(op, operands, attributes, output_count).outputs()) {
    types.push_back(ToString(result->type()));
  }
  return Join(types, "; ");
}

}  // namespace tenon::testing
