#include "backends/engine/zip_maps.h"

#include <llvm/ADT/STLExtras.h>

#include <map>
#include <string_view>
#include <utility>

#include "ir/strings.h"
#include "ops/op_def.h"
#include "rewrite/rewriter.h"
#include "support/make_error.h"

namespace tenon {
namespace {

Tensor KeysTensor(const Ints& keys) { return Tensor::OfInts(keys); }
Tensor KeysTensor(const std::vector<std::string>& keys) {
  return StringTensor({std::ssize(keys)}, {keys.begin(), keys.end()});
}

// The labels in ascending order, and the place that each had. No columns if a label is repeated.
template <typename Label>
std::pair<Tensor, std::vector<size_t>> Sorted(const std::vector<Label>& labels) {
  std::map<Label, size_t> places;
  for (const Label& label : labels) places.emplace(label, places.size());
  if (places.size() != labels.size()) return {};
  const auto keys = llvm::make_first_range(places);
  const auto columns = llvm::make_second_range(places);
  return {KeysTensor(std::vector<Label>(keys.begin(), keys.end())),
          std::vector<size_t>(columns.begin(), columns.end())};
}

// No columns for a node that is better left to the engine.
std::pair<Tensor, std::vector<size_t>> KeysOf(const Node& zip) {
  if (zip.op().id != "ai.onnx.ml.ZipMap" || !zip.input(0)) return {};
  const Attribute* const numbers = zip.FindAttr("classlabels_int64s");
  const Attribute* const names = zip.FindAttr("classlabels_strings");
  if (numbers && !names && numbers->kind() == Attribute::Kind::kInts)
    return Sorted(numbers->AsInts());
  if (names && !numbers && names->kind() == Attribute::Kind::kStrings)
    return Sorted(names->AsStrings());
  return {};
}

}  // namespace

ZipMaps::ZipMaps(Model& part) {
  Rewriter rewriter(part);
  for (size_t index = 0; index < part.graph().outputs().size(); ++index) {
    const Value& maps = *part.graph().outputs()[index];
    if (!maps.producer() || maps.use_count() != 1) continue;
    Node& zip = *maps.producer();
    auto [keys, columns] = KeysOf(zip);
    if (columns.empty()) continue;
    outputs_.push_back({index, std::move(keys), std::move(columns)});
    rewriter.Replace(zip, zip.input(0));
  }
  rewriter.Finish();
}

Datum ZipMaps::Output::Zip(const Tensor& scores) const {
  const int64_t width = std::ssize(columns);
  if (scores.rank() < 1 || scores.rank() > 2 || scores.dim(-1) != width) {
    throw InvalidArgument("a ZipMap of {} labels is given {}", width,
                          ToString(scores, /*max_values=*/0));
  }
  const float* row = scores.data<float>();
  const auto sorted = std::make_shared<std::vector<float>>();
  sorted->reserve(scores.size());
  std::vector<TensorMap> maps(scores.size() / width);
  for (TensorMap& map : maps) {
    const auto* const first = reinterpret_cast<const std::byte*>(sorted->data() + sorted->size());
    for (const size_t column : columns) sorted->push_back(row[column]);
    map = {keys, Tensor::Share(DType::kFloat32, {width}, {sorted, first}, width * sizeof(float))};
    row += width;
  }
  return Datum::MapSequence(std::move(maps));
}

void ZipMaps::Apply(std::span<Datum> outputs) const {
  for (const Output& output : outputs_)
    outputs[output.index] = output.Zip(outputs[output.index].tensor());
}

void ZipMaps::Apply(std::span<Type> output_types) const {
  for (const Output& output : outputs_) {
    if (output.index < output_types.size()) output_types[output.index] = Type();
  }
}

}  // namespace tenon
