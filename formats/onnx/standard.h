// What libonnx knows: the standard operators' schemas, inference and function bodies, and the text
// syntax. Schemas are built one at a time, on demand, since registering them all takes longer than
// reading a small model. Thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "ops/type_context.h"

namespace tenon::onnx_format {

inline constexpr int64_t kNewestOpset = 27;

// One version of one operator of the standard domain.
struct Schema {
  struct Parameter {
    std::string name;
    // Parameters with the same constraint have the same type. Empty if they may differ.
    std::string constraint;
    bool optional = false;
    // Bit n is set if DType n is allowed. Indexed by [is optional][is a sequence].
    uint32_t dtypes[2][2] = {};

    // What is unknown is allowed.
    bool Allows(const Type& type) const;
  };
  struct Attr {
    std::string name;
    Attribute::Kind kind = Attribute::Kind::kOpaque;
    bool required = false;
    std::optional<Attribute> default_value;
  };

  std::string name;
  int64_t version = 0;
  bool deprecated = false;
  bool random = false;
  bool has_graphs = false;
  bool has_function = false;
  size_t min_inputs = 0;
  size_t max_inputs = 0;
  size_t min_outputs = 0;
  size_t max_outputs = 0;
  // The last stands for all that follow it.
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
  // In order of name, without the graphs.
  std::vector<Attr> attributes;

  const Attr* FindAttr(std::string_view attribute) const;
};

// The version of `op` that is in force at `opset`; 0 if there is none. Builds no schema.
int64_t OperatorVersion(std::string_view op, int64_t opset);
// 0 for a name that is not a standard operator's.
int64_t FirstVersion(std::string_view op);
// Null if `opset` has no such operator.
const Schema* FindSchema(std::string_view op, int64_t opset);

// The type rule of any standard operator without nested graphs, in its newest form.
void InferAsStandard(TypeContext& context);

// Whether `node`, taken as that version of its operator, fails what runtimes check as they load a
// model: the schema, and for the common operators the standard's inference. That is shown the
// operands' shapes only if `with_shapes`.
bool FailsStandardChecks(const Node& node, int64_t version, bool with_shapes);

// The encoded FunctionProto by which the standard defines `node`, if there is one.
std::optional<std::string> StandardFunction(const Node& node);

// The encoded ModelProto, and FunctionProto. These throw InvalidArgument.
std::string ParseModelText(std::string_view text);
std::string ParseFunctionText(std::string_view text);

}  // namespace tenon::onnx_format
