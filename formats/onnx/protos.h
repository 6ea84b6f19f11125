// The messages of onnx.proto, as views of their encoding. `rest` holds the fields that tenon does
// not interpret, those of future versions among them, to be written back as they are.
#pragma once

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

// Also OperatorSetIdProto, whose value is a number.
struct EntryProto {
  enum : std::uint8_t { kKey = 1, kValue = 2 };
};

struct TensorProto {
  enum : std::uint8_t {
    kDims = 1,
    kDataType = 2,
    kSegment = 3,
    kFloatData = 4,
    kInt32Data = 5,
    kStringData = 6,
    kInt64Data = 7,
    kName = 8,
    kRawData = 9,
    kDoubleData = 10,
    kUInt64Data = 11,
    kDocString = 12,
    kExternalData = 13,
    kDataLocation = 14,
    kMetadata = 16,
  };

  std::string_view name;
  std::string_view encoded;
  bool sparse = false;
  bool external = false;
  // Of an initializer: whether a node or an output, at any depth, reads it.
  bool is_read = false;
  // Its doc string and metadata, as fields of a ValueInfoProto.
  std::string rest;
};

struct SparseTensorProto {
  enum : std::uint8_t { kValues = 1, kIndices = 2, kDims = 3 };
};

struct AttributeProto {
  enum : std::uint8_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kGraphs = 11,
    kType = 20,
    kReference = 21,
    kSparseTensor = 22,
  };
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
  enum : std::uint8_t { kName = 1, kType = 2, kDocString = 3, kMetadata = 4 };

  std::string_view name;
  std::string_view type;
  std::string rest;
};

struct NodeProto {
  enum : std::uint8_t {
    kInput = 1,
    kOutput = 2,
    kName = 3,
    kOpType = 4,
    kAttribute = 5,
    kDomain = 7,
    kOverload = 8,
  };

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
  enum : std::uint8_t {
    kNode = 1,
    kName = 2,
    kInitializer = 5,
    kInput = 11,
    kOutput = 12,
    kValueInfo = 13,
    kSparseInitializer = 15,
  };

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
  enum : std::uint8_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kAttribute = 6,
    kNode = 7,
    kOpset = 9,
    kDomain = 10,
    kDefault = 11,
    kValueInfo = 12,
    kOverload = 13,
  };

  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  Opsets opsets;
  std::vector<AttributeProto> defaults;
  GraphProto body;
};

struct ModelProto {
  enum : std::uint8_t {
    kIrVersion = 1,
    kProducerName = 2,
    kGraph = 7,
    kOpset = 8,
    kTrainingInfo = 20,
    kFunction = 25,
  };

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
