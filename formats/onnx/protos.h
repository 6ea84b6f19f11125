// The messages of onnx.proto, as views of their encoding. `rest` holds the fields that tenon does
// not interpret, those of future versions among them, to be written back as they are.
// The generated classes give only the fields' numbers.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::onnx_format {

using Names = std::vector<std::string_view>;
// Versions by domain; the standard domain is "".
using Opsets = std::map<std::string, int64_t>;

struct GraphProto;

struct TensorProto {
  std::string_view name;
  std::string_view encoded;
  bool sparse = false;
  bool external = false;
  // Of an initializer: whether a node or an output, at any depth, reads it.
  bool is_read = false;
  // Its doc string and metadata, as fields of a ValueInfoProto.
  std::string rest;
};

struct AttributeProto {
  enum class Kind : std::uint8_t {
    kUndefined,
    kFloat,
    kInt,
    kString,
    kTensor,
    kGraph,
    kFloats,
    kInts,
    kStrings,
    kTensors,
    kGraphs,
    kSparseTensor,
    kOther,
  };

  std::string_view name;
  // In a function: the attribute of the call that gives this one its value.
  std::string_view reference;
  Kind kind = Kind::kUndefined;
  std::vector<GraphProto> graphs;
  std::string_view encoded;
};

struct ValueInfoProto {
  std::string_view name;
  std::string_view type;
  std::string rest;
};

struct NodeProto {
  Names inputs;
  Names outputs;
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  std::vector<AttributeProto> attributes;
  std::string rest;
  // Nothing reads the results from this position on.
  size_t read_outputs = 0;
};

struct GraphProto {
  std::string_view name;
  // In topological order, which is the file's wherever that will do.
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<ValueInfoProto> value_infos;
  // The names that it reads, at any depth, and does not define.
  Names captures;
  std::string rest;
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  Opsets opsets;
  std::vector<AttributeProto> defaults;
  GraphProto body;
};

struct ModelProto {
  int64_t ir_version = 0;
  Opsets opsets;
  GraphProto graph;
  // Encoded.
  std::vector<std::string_view> functions;
  std::string rest;
};

// These throw InvalidArgument for damaged data, a name that is defined twice, or a cycle. Only
// initializers and Constant nodes may share a name, and all but the one that counts are dropped.
ModelProto ParseModel(std::string_view bytes);
FunctionProto ParseFunction(std::string_view bytes);
AttributeProto ParseAttribute(std::string_view bytes);
ValueInfoProto ParseValueInfo(std::string_view bytes);
TensorProto ParseTensor(std::string_view bytes);
TensorProto ParseSparseTensor(std::string_view bytes);

// Whether it is a Constant with its one result, which runtimes take for an initializer.
bool IsConstant(const NodeProto& node);

// Of a ModelProto's `rest`.
bool HasTrainingInfo(std::string_view rest);

// Whether one of the node's tensors lies in another file.
bool HasExternalData(const NodeProto& node);

// Every node at any depth.
std::vector<const NodeProto*> AllNodes(const GraphProto& graph);

// For messages: "Conv 'stem/conv'".
std::string Describe(const NodeProto& node);

}  // namespace tenon::onnx_format
