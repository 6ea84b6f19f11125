#include "formats/caffe/import.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "formats/caffe/layer.h"
#include "support/files.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace caffe {
namespace {

LayerTypes AllLayerTypes() {
  LayerTypes all;
  for (const auto family : {NormLayers, PointwiseLayers, ProductLayers, ProposalLayers,
                            RoiAlignLayers, SamplingLayers, ShapeLayers, SsdLayers}) {
    all.merge(family());
  }
  return all;
}

void RefuseUnsupported(const NetSpec& net, const LayerTypes& types) {
  std::map<std::string, int> counts;
  for (const LayerSpec& layer : net.layers) {
    if (layer.type.empty()) throw InvalidArgument("layer '{}' has no type", layer.name);
    if (!types.contains(layer.type)) ++counts[layer.type];
  }
  if (counts.empty()) return;
  std::vector<std::string> listed;
  bool trains = false;
  for (const auto& [type, count] : counts) {
    listed.push_back(Format("{} ({})", type, count));
    trains |= type.ends_with("Data") || type.ends_with("Loss") || type == "Accuracy";
  }
  throw Unimplemented("unsupported layers: {}", Join(listed))
      .WithHint(trains ? "This is a training net; give its deploy prototxt."
                       : "docs/caffe.md lists the supported ones.");
}

void CheckArity(size_t count, const Arity& arity, const char* what) {
  if (count < arity.min)
    throw InvalidArgument("it has {} {}, and needs {}", count, what, arity.min);
  if (count > arity.max)
    throw InvalidArgument("it has {} {}, and takes {}", count, what, arity.max);
}

void CheckSizes(const Dims& shape) {
  CheckBlobLimits(shape);
  if (std::ranges::any_of(shape, [](const Dim& size) { return ProvablyLess(size, 1); })) {
    throw InvalidArgument("a blob cannot have shape {}", ToString(shape));
  }
}

// Turns blobs, which layers may overwrite, into values.
class NetTranslator {
 public:
  NetTranslator(const NetSpec& net, Weights& weights, Graph& graph)
      : weights_(weights), builder_(graph) {
    builder_.NameGraph(net.name.empty() ? "caffe" : net.name);
    for (const LayerSpec& layer : net.layers) {
      for (const std::string& top : layer.tops) ++blobs_[top].writes_left;
    }
  }

  void AddInput(const InputSpec& input, const ImportOptions& options) {
    const auto given = options.shapes.find(input.name);
    if (given == options.shapes.end() && !input.shape) {
      throw InvalidArgument("it has no shape").WithHint("Give one with --shape.");
    }
    const Dims shape = given == options.shapes.end() ? ToDims(*input.shape) : given->second;
    CheckSizes(shape);
    Blob& blob = blobs_[input.name];
    if (input.name.empty() || blob.value) throw InvalidArgument("it needs a name of its own");
    blob.value = builder_.AddInput(input.name, Type::OfTensor(DType::kFloat32, shape));
    blob.is_input = true;
  }

  void AddLayer(const LayerSpec& spec, const LayerType& type) {
    CheckArity(spec.bottoms.size(), type.bottoms, "bottoms");
    CheckArity(spec.tops.size(), type.tops, "tops");
    Values bottoms;
    for (const std::string& name : spec.bottoms) bottoms.push_back(Read(name));
    Layer layer(builder_, spec, bottoms, weights_, regions_);
    const Exprs tops = type.translate(layer);
    CheckArity(spec.tops.size(), {tops.size()}, "tops");
    weights_.CheckAllTaken(spec, layer.weights_taken());
    for (size_t i = 0; i < tops.size(); ++i) Write(spec, i, tops[i]);
  }

  // The outputs are the blobs that nothing reads, in the order of their making.
  void Finish() {
    std::erase_if(written_, [&](const Value* value) { return read_.contains(value); });
    if (written_.empty()) throw InvalidArgument("the net has no outputs");
    builder_.SetOutputs(written_);
  }

 private:
  struct Blob {
    Value* value = nullptr;
    int writes_left = 0;
    bool is_input = false;
  };

  Value* Read(const std::string& name) {
    const auto blob = blobs_.find(name);
    if (blob == blobs_.end() || !blob->second.value) {
      throw NotFound("no input or earlier layer gives its bottom '{}'", name);
    }
    read_.insert(blob->second.value);
    return blob->second.value;
  }

  // A blob's name goes to its last version, or else to the input; others are "<blob>@<layer>".
  void Write(const LayerSpec& spec, size_t index, const Expr& top) {
    CheckSizes(top.dims());
    std::string name = spec.tops[index];
    if (name.empty()) throw InvalidArgument("a top has no name");
    Blob& blob = blobs_.at(name);
    if (blob.value && (index >= spec.bottoms.size() || spec.bottoms[index] != name)) {
      throw InvalidArgument("its top '{}' exists already, and is not computed in place", name);
    }
    if (--blob.writes_left > 0 || blob.is_input) {
      const std::string stem = name = Format("{}@{}", name, spec.name);
      while (!blobs_.try_emplace(name).second) name = Format("{}#{}", stem, ++renamed_);
    }
    const bool is_fresh = top.value()->producer() && !top.value()->has_source_name();
    blob.value = (is_fresh ? top : Apply("Identity", {top})).value();
    GraphBuilder::NameValue(*blob.value, name);
    written_.push_back(blob.value);
  }

  Weights& weights_;
  GraphBuilder builder_;
  RegionState regions_;
  std::unordered_map<std::string, Blob> blobs_;
  std::unordered_set<const Value*> read_;
  Values written_;
  int renamed_ = 0;
};

// Leads an error of `step` with `place`.
template <typename Step>
auto Within(const std::string& place, Step step) {
  try {
    return step();
  } catch (const Error& error) {
    throw error.At(place);
  }
}

void Translate(const NetSpec& net, Weights weights, const ImportOptions& options, Graph& graph) {
  const LayerTypes types = AllLayerTypes();
  NetTranslator translator(net, weights, graph);
  for (const InputSpec& input : net.inputs) {
    Within(Format("input '{}'", input.name), [&] { translator.AddInput(input, options); });
  }
  for (const LayerSpec& layer : net.layers) {
    Within(Format("{} layer '{}'", layer.type, layer.name),
           [&] { translator.AddLayer(layer, types.at(layer.type)); });
  }
  translator.Finish();
}

NetSpec ReadNet(const std::string& path) {
  const std::string text = ReadTextFile(path);
  return Within(Format("cannot read '{}'", path), [&] { return ParsePrototxt(text); });
}

}  // namespace
}  // namespace caffe

ModelSource OpenCaffe(const std::string& path, const ImportOptions& options,
                      std::shared_ptr<const OpRegistry> ops) {
  const auto net = std::make_shared<const caffe::NetSpec>(caffe::ReadNet(path));
  for (const std::string& warning : net->warnings)
    options.logger.Warn(Format("{}: {}", path, warning));
  const auto weights = caffe::Within(path, [&] {
    caffe::RefuseUnsupported(*net, caffe::AllLayerTypes());
    return std::make_shared<const caffe::Weights>(*net, path, options);
  });
  return [net, weights, path, ops = std::move(ops)](const ImportOptions& request) {
    auto model = std::make_unique<Model>(ops);
    caffe::Within(path, [&] { caffe::Translate(*net, *weights, request, model->graph()); });
    return model;
  };
}

CaffeBlobs ListCaffeBlobs(const std::string& path, const std::vector<std::string>& outputs) {
  const caffe::NetSpec net = caffe::ReadNet(path);
  CaffeBlobs blobs;
  for (const caffe::InputSpec& input : net.inputs) {
    blobs.inputs[input.name] = input.shape.value_or(Ints());
  }
  blobs.needed = {outputs.begin(), outputs.end()};
  for (auto layer = net.layers.rbegin(); layer != net.layers.rend(); ++layer) {
    bool needed = false;
    for (const std::string& top : layer->tops) {
      if (!blobs.inputs.contains(top)) blobs.computed.insert(top);
      needed |= blobs.needed.contains(top);
    }
    if (needed) blobs.needed.insert(layer->bottoms.begin(), layer->bottoms.end());
  }
  return blobs;
}

}  // namespace tenon
