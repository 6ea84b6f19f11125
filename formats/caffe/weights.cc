#include "formats/caffe/weights.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <cmath>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon::caffe {
namespace {

namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

// In a whole net: a few bytes of text must not be able to claim much memory.
constexpr int64_t kMaxFilledElements = int64_t{1} << 26;

std::string WithExtension(const std::string& file, const char* extension) {
  llvm::SmallString<128> changed(file);
  path::replace_extension(changed, extension);
  return std::string(changed);
}

// The file of the same name, or else those in the folder that are not named after another prototxt.
std::vector<std::string> CaffemodelsFor(const std::string& prototxt) {
  const std::string namesake = WithExtension(prototxt, "caffemodel");
  if (fs::exists(namesake)) return {namesake};
  const llvm::StringRef folder = path::parent_path(prototxt);
  std::vector<std::string> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string& file = entry->path();
    if (path::extension(file).equals_insensitive(".caffemodel") &&
        !path::filename(file).starts_with(".") && !fs::exists(WithExtension(file, "prototxt"))) {
      found.push_back(file);
    }
  }
  llvm::sort(found);
  return found;
}

// Old files pad every shape with leading 1s, and some forks store a vector as [1, C, 1, 1].
bool Suits(const Ints& stored, const Ints& wanted) {
  const auto is_one = [](int64_t size) { return size == 1; };
  if (wanted.size() <= 1) return std::ssize(stored) - llvm::count_if(stored, is_one) <= 1;
  return std::equal(llvm::find_if_not(stored, is_one), stored.end(),
                    llvm::find_if_not(wanted, is_one), wanted.end());
}

// Each plane is t(y) t(x), for the tent t that makes a Deconvolution interpolate.
Tensor BilinearKernels(const Ints& shape) {
  const int64_t side = shape.back();
  if (shape.size() != 4 || shape[2] != side) {
    throw InvalidArgument("a bilinear filler needs a square kernel");
  }
  const double reach = std::ceil(static_cast<double>(side) / 2);
  const auto tent = [&](int64_t at) {
    return 1 - std::abs(static_cast<double>(2 * at - (side - 1))) / (2 * reach);
  };
  Tensor kernels = Tensor::Allocate(DType::kFloat32, shape);
  float* values = kernels.mutable_data<float>();
  for (int64_t i = 0; i < kernels.size(); ++i) {
    values[i] = static_cast<float>(tent(i % side) * tent(i / side % side));
  }
  return kernels;
}

// Caffe fills any weight that it does not find, which mostly hides a wrong file. Here a filler
// counts only where it is meant to last: a bilinear one, or a constant that training leaves alone.
Tensor Filled(const WeightRequest& request, const ParamSpec& param, int64_t& filled_so_far) {
  if (!request.filler) return {};
  const std::string type = request.filler->Text("type");
  const bool constant = type == "constant" && param.frozen && request.filler->Has("value");
  if (!constant && type != "bilinear") return {};
  if (ElementCount(request.shape) > kMaxFilledElements - filled_so_far) {
    throw ResourceExhausted("a net's fillers make at most {} values", kMaxFilledElements);
  }
  filled_so_far += ElementCount(request.shape);
  if (constant) return Tensor::Full(DType::kFloat32, request.shape, request.filler->Float("value"));
  return request.shape.empty() ? Tensor() : BilinearKernels(request.shape);
}

ParamSpec ParamOf(const LayerSpec& layer, size_t index) {
  return index < layer.params.size() ? layer.params[index] : ParamSpec();
}

}  // namespace

Weights::Weights(const NetSpec& net, const std::string& prototxt, const ImportOptions& options)
    : needed_(options.needs_weights), path_(options.weights) {
  if (path_.empty()) {
    const std::vector<std::string> found = CaffemodelsFor(prototxt);
    if (found.size() == 1) path_ = found.front();
    hint_ = found.empty() ? "Name the caffemodel with --weights."
                          : Format("Choose among {} with --weights.", Join(found));
  }
  if (!path_.empty()) stored_ = ReadCaffemodel(path_);
  for (const LayerSpec& layer : net.layers) {
    for (const auto& [param, blob] : llvm::zip(layer.params, StoredFor(layer))) {
      if (!param.shared_name.empty()) shared_blobs_[param.shared_name] = &blob;
    }
  }
}

const std::vector<StoredBlob>& Weights::StoredFor(const LayerSpec& layer) const {
  const auto found = stored_.find(layer.name);
  return found == stored_.end() ? layer.blobs : found->second;
}

bool Weights::AreInputs(const LayerSpec& layer) const {
  return !needed_ && path_.empty() && layer.blobs.empty();
}

Tensor Weights::Find(const LayerSpec& layer, const WeightRequest& request) {
  const ParamSpec param = ParamOf(layer, request.index);
  const std::vector<StoredBlob>& own = StoredFor(layer);
  const StoredBlob* blob = request.index < own.size() ? &own[request.index] : nullptr;
  if (shared_blobs_.contains(param.shared_name)) blob = shared_blobs_.at(param.shared_name);
  if (!blob) {
    if (!own.empty()) {
      throw InvalidArgument("its {} is missing: the weights have only {} blobs for it",
                            request.role, own.size());
    }
    if (Tensor filled = Filled(request, param, filled_); filled.defined()) return filled;
    if (path_.empty()) throw NotFound("there is no file for its weights").WithHint(hint_);
    throw NotFound("its weights are not in '{}'", path_);
  }
  if (blob->values.size() != ElementCount(request.shape) ||
      !(param.any_shape || Suits(blob->shape, request.shape))) {
    throw InvalidArgument("its {} must have shape {}, but is stored as {} with {} values",
                          request.role, ToString(request.shape), ToString(blob->shape),
                          blob->values.size());
  }
  return blob->values;
}

Value* Weights::Get(GraphBuilder& builder, const LayerSpec& layer, const WeightRequest& request) {
  if (takers_.emplace(layer.name, &layer).first->second != &layer && stored_.contains(layer.name)) {
    throw InvalidArgument("an earlier layer with weights has the same name");
  }
  Ints shape = request.shape;
  shape.resize(shape.size() + request.trailing_axes, 1);
  const std::string shared_name = ParamOf(layer, request.index).shared_name;
  const auto shared = shared_values_.find({shared_name, shape});
  if (shared != shared_values_.end()) return shared->second;

  const std::string name = Format("{}/{}", layer.name, request.role);
  Value* value = AreInputs(layer)
                     ? builder.AddInput(name, Type::OfTensor(DType::kFloat32, ToDims(shape)))
                     : builder.Constant(Find(layer, request).Reshaped(shape), name);
  if (!shared_name.empty()) shared_values_[{shared_name, shape}] = value;
  return value;
}

void Weights::CheckAllTaken(const LayerSpec& layer, size_t count) {
  if (count == 0 || StoredFor(layer).size() <= count) return;
  throw InvalidArgument("the weights have {} blobs for it, but it takes {}",
                        StoredFor(layer).size(), count);
}

}  // namespace tenon::caffe
