#include "formats/caffe/files.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/JSON.h>
#include <tenon_caffe.pb.h>

#include <algorithm>
#include <limits>
#include <set>

#include "support/files.h"
#include "support/make_error.h"

namespace tenon::caffe {
namespace {

namespace schema = ::tenon_caffe;

constexpr int kMaxNesting = 32;

// Fields of other forks that change a layer's result, and so cannot be ignored as the rest are.
const std::map<std::string_view, std::set<std::string_view>>& ResultChangingFields() {
  static const std::map<std::string_view, std::set<std::string_view>> fields = {
      {"BatchNormParam", {"scale_bias", "scale_filler", "bias_filler", "use_weight_bias"}},
      {"ConvolutionParam",
       {"hole", "hole_h", "hole_w", "filter_stride", "dilation_h", "dilation_w", "kernel_d",
        "kernel_depth", "stride_d", "pad_d", "temporal_stride", "temporal_pad", "pad_type",
        "pad_mode", "adj", "adj_h", "adj_w", "output_padding", "relu"}},
      {"DetectionOutputParam", {"objectness_score", "clip", "clip_bbox", "normalized_bbox"}},
      {"DropoutParam", {"sample_weights_test"}},
      {"InnerProductParam", {"normalize"}},
      {"InterpParam", {"type", "align_corners", "resize_flag"}},
      {"PoolingParam",
       {"avg_include_pad", "ave_pool_padded_area", "count_include_pad", "exclude_pad", "dilation",
        "kernel_d", "kernel_depth", "stride_d", "pad_d", "temporal_stride", "pad_type",
        "pad_mode"}},
      {"PriorBoxParam",
       {"fixed_size", "fixed_ratio", "density", "width", "height", "offset_h", "offset_w",
        "normalized_bbox"}},
      {"ReluParam", {"relu6", "threshold", "max_value"}},
      {"UpsampleParam", {"stride", "stride_h", "stride_w", "mode", "height", "width"}},
  };
  return fields;
}

// Keeps the parser's first error, and judges each field that the schema lacks.
class Diagnostics : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, absl::string_view message) override {
    if (error) return;
    error = InvalidArgument("line {}, column {}: {}", line + 1, column + 1,
                            std::string_view(llvm::StringRef(message).take_front(200).rtrim('.')));
  }

  // Protobuf says: Message type "package.Owner" has no field named "field".
  void RecordWarning(int line, int /*column*/, absl::string_view message) override {
    const auto [type, rest] = llvm::StringRef(message).split("\" has no field named \"");
    const std::string_view owner = type.rsplit('.').second;
    const std::string_view field = rest.split('"').first;
    if (!owner.ends_with("Param")) return;
    const auto known = ResultChangingFields().find(owner);
    if (known != ResultChangingFields().end() && known->second.contains(field)) {
      if (error) return;
      error = Unimplemented("line {}: '{}' is a fork's field that changes the layer's result",
                            line + 1, field);
    } else if (seen_.emplace(message).second) {
      warnings.push_back(Format("line {}: the unknown field '{}' is ignored", line + 1, field));
    }
  }

  std::optional<Error> error;
  std::vector<std::string> warnings;

 private:
  std::set<std::string> seen_;
};

template <typename Numbers>
Tensor FloatsOf(const Numbers& numbers) {
  Tensor values = Tensor::Allocate(DType::kFloat32, {numbers.size()});
  std::copy(numbers.begin(), numbers.end(), values.mutable_data<float>());
  return values;
}

std::vector<StoredBlob> BlobsOf(const google::protobuf::RepeatedPtrField<schema::Blob>& blobs) {
  std::vector<StoredBlob> stored;
  for (const schema::Blob& blob : blobs) {
    const bool legacy =
        blob.has_num() || blob.has_channels() || blob.has_height() || blob.has_width();
    stored.push_back(
        {legacy ? Ints{blob.num(), blob.channels(), blob.height(), blob.width()}
                : Ints(blob.shape().dim().begin(), blob.shape().dim().end()),
         blob.double_data().empty() ? FloatsOf(blob.data()) : FloatsOf(blob.double_data())});
  }
  return stored;
}

// INNER_PRODUCT is InnerProduct.
std::string ModernType(const std::string& old_type) {
  for (const llvm::StringRef irregular :
       {"AbsVal", "ArgMax", "BNLL", "LRN", "MVN", "ReLU", "TanH"}) {
    if (irregular.equals_insensitive(old_type)) return irregular.str();
  }
  std::string type;
  for (llvm::StringRef word, rest = old_type; !rest.empty();) {
    std::tie(word, rest) = rest.split('_');
    type += word.front() + word.drop_front().lower();
  }
  return type;
}

template <typename Layer>
LayerSpec SpecOf(const Layer& layer, std::string type, std::vector<ParamSpec> params) {
  const Fields fields(layer);
  return {layer.name(),
          std::move(type),
          fields.TextList("bottom"),
          fields.TextList("top"),
          std::move(params),
          BlobsOf(layer.blobs()),
          fields};
}

LayerSpec SpecOf(const schema::Layer& layer) {
  std::vector<ParamSpec> params;
  for (const schema::ParamSpec& param : layer.param()) {
    params.push_back(
        {param.name(), param.share_mode() == schema::ParamSpec::PERMISSIVE, param.lr_mult() == 0});
  }
  return SpecOf(layer, layer.type(), std::move(params));
}

LayerSpec SpecOf(const schema::V1Layer& layer) {
  if (!layer.has_type()) {
    throw InvalidArgument("an entry of 'layers' has no type")
        .WithHint("If it is of 2013's nested kind, convert it with upgrade_net_proto_text.");
  }
  std::vector<ParamSpec> params(std::max(layer.param_size(), layer.blobs_lr_size()));
  for (int i = 0; i < std::ssize(params); ++i) {
    params[i] = {i < layer.param_size() ? layer.param(i) : "",
                 i < layer.blob_share_mode_size() &&
                     layer.blob_share_mode(i) == schema::ParamSpec::PERMISSIVE,
                 i < layer.blobs_lr_size() && layer.blobs_lr(i) == 0};
  }
  return SpecOf(layer, ModernType(Fields(layer).Text("type")), std::move(params));
}

// Inference is the phase TEST at level 0, with the stages that the file itself turns on.
bool RunsAtInference(const LayerSpec& layer, const std::set<std::string>& stages) {
  const auto is_on = [&](const std::string& stage) { return stages.contains(stage); };
  const auto matches = [&](const Fields& rule) {
    return rule.Text("phase") == "TEST" && rule.Int("min_level") <= 0 &&
           rule.Int("max_level") >= 0 && llvm::all_of(rule.TextList("stage"), is_on) &&
           llvm::none_of(rule.TextList("not_stage"), is_on);
  };
  const Fields& fields = layer.fields;
  if (!fields.Has("include")) return llvm::none_of(fields.MessageList("exclude"), matches);
  if (fields.Has("exclude")) {
    throw InvalidArgument("layer '{}' has both 'include' and 'exclude' rules", layer.name);
  }
  return llvm::any_of(fields.MessageList("include"), matches);
}

std::vector<Ints> ShapesOf(const std::vector<Fields>& messages) {
  std::vector<Ints> shapes;
  for (const Fields& shape : messages) shapes.push_back(shape.IntList("dim"));
  return shapes;
}

// There may be no shape, one for all, or one each.
void AddInputs(NetSpec& net, const std::vector<std::string>& names,
               const std::vector<Ints>& shapes) {
  if (shapes.size() > 1 && shapes.size() != names.size()) {
    throw InvalidArgument("there are {} shapes for {} inputs", shapes.size(), names.size());
  }
  for (size_t i = 0; i < names.size(); ++i) {
    net.inputs.push_back({names[i], std::nullopt});
    if (!shapes.empty()) net.inputs.back().shape = shapes[i % shapes.size()];
  }
}

void AddNetInputs(NetSpec& net, const Fields& fields) {
  const std::vector<std::string> names = fields.TextList("input");
  std::vector<Ints> shapes = ShapesOf(fields.MessageList("input_shape"));
  const Ints dims = fields.IntList("input_dim");
  if (!dims.empty() && (!shapes.empty() || dims.size() != 4 * names.size())) {
    throw InvalidArgument("each 'input' takes four 'input_dim' values or one 'input_shape'");
  }
  for (auto dim = dims.begin(); dim != dims.end(); dim += 4) shapes.emplace_back(dim, dim + 4);
  AddInputs(net, names, shapes);
}

void AddLayer(NetSpec& net, LayerSpec layer, const std::set<std::string>& stages) {
  if (!RunsAtInference(layer, stages)) return;
  if (layer.type == "Input") {
    AddInputs(net, layer.tops, ShapesOf(layer.fields.Message("input_param").MessageList("shape")));
  } else if (layer.type == "MemoryData") {
    const Fields p = layer.fields.Message("memory_data_param");
    const int64_t batch = p.Int("batch_size");
    std::vector<Ints> shapes = {{batch, p.Int("channels"), p.Int("height"), p.Int("width")}};
    if (layer.tops.size() > 1) shapes.push_back({batch});  // The labels.
    AddInputs(net, layer.tops, shapes);
  } else {
    net.layers.push_back(std::move(layer));
  }
}

// Names go into ONNX and JSON, which hold only UTF-8.
void CheckEncoding(const NetSpec& net) {
  const auto check = [](const std::string& name) {
    if (llvm::json::isUTF8(name)) return;
    throw InvalidArgument("a name is not valid UTF-8").WithHint("Save the file as UTF-8.");
  };
  check(net.name);
  for (const InputSpec& input : net.inputs) check(input.name);
  for (const LayerSpec& layer : net.layers) {
    check(layer.name);
    llvm::for_each(layer.tops, check);
  }
}

}  // namespace

NetSpec ParsePrototxt(const std::string& text) {
  if (text.starts_with("PK\3\4") || text.starts_with("\x80\2")) {
    throw InvalidArgument("it looks like a PyTorch file, not a prototxt")
        .WithHint("Export the model with torch.onnx.export.");
  }
  if (text.find('\0') != std::string::npos) {
    throw InvalidArgument("it is not UTF-8 text")
        .WithHint("A Caffe model is named by its prototxt; the caffemodel goes with --weights.");
  }
  const auto proto = std::make_shared<schema::Net>();
  Diagnostics diagnostics;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);
  parser.RecordErrorsTo(&diagnostics);
  const bool parsed = parser.ParseFromString(text, proto.get());
  if (diagnostics.error) throw *diagnostics.error;
  if (!parsed) throw InvalidArgument("it is not a prototxt");
  if (!proto->layer().empty() && !proto->layers().empty()) {
    throw InvalidArgument("it mixes 'layer' with the older 'layers'");
  }

  NetSpec net = {proto->name(), {}, {}, std::move(diagnostics.warnings), proto};
  const std::set<std::string> stages(proto->state().stage().begin(), proto->state().stage().end());
  AddNetInputs(net, Fields(*proto));
  for (const schema::Layer& layer : proto->layer()) AddLayer(net, SpecOf(layer), stages);
  for (const schema::V1Layer& layer : proto->layers()) AddLayer(net, SpecOf(layer), stages);
  if (net.layers.empty()) throw InvalidArgument("it has no layers to run");
  CheckEncoding(net);
  return net;
}

StoredWeights ReadCaffemodel(const std::string& path) {
  const MappedFile file = MapFile(path);
  schema::TrainedNet net;
  try {
    if (file.text().starts_with("\x89HDF")) throw Unimplemented("its weights are in HDF5");
    if (file.size > std::numeric_limits<int>::max()) {
      throw ResourceExhausted("a caffemodel holds at most 2 GB");
    }
    if (!net.ParseFromString(file.text())) {
      throw InvalidArgument("it is cut short, or not a caffemodel");
    }
  } catch (const Error& error) {
    throw error.At(Format("weights '{}'", path));
  }
  StoredWeights weights;
  const auto add = [&](const auto& layer) {
    if (!layer.blobs().empty()) weights[layer.name()] = BlobsOf(layer.blobs());
  };
  for (const schema::TrainedNet::V1Layer& layer : net.layers()) {
    add(layer.layer());
    add(layer);
  }
  llvm::for_each(net.layer(), add);
  return weights;
}

}  // namespace tenon::caffe
