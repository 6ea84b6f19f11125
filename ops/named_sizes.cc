#include "ops/named_sizes.h"

#include <algorithm>
#include <utility>

#include "ir/mutation.h"
#include "ops/infer.h"
#include "support/make_error.h"

namespace tenon {
namespace {

struct NamedAxis {
  Value* input;
  int64_t axis;
};

const Port& PortOf(const Value& input) { return input.graph()->input_ports()[input.index()]; }

std::vector<NamedAxis> NamedAxes(const Graph& graph) {
  std::vector<NamedAxis> axes;
  for (Value* input : graph.inputs()) {
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      if (DeclaredSizeName(*input, axis)) axes.push_back({input, axis});
    }
  }
  return axes;
}

// Negative if the feed does not say.
int64_t FedSize(const NamedAxis& named, const Shapes& feed) {
  const Port& port = PortOf(*named.input);
  const auto fed = feed.find(port.name);
  const Ints& shape = fed == feed.end() ? port.default_value.shape() : fed->second;
  return std::ssize(shape) == named.input->rank() ? shape[named.axis] : -1;
}

void SetInputTypes(Model& model, const std::vector<Type>& types) {
  for (Value* input : model.graph().inputs()) Mutation::SetType(*input, types[input->index()]);
  InferTypes(model);
}

}  // namespace

const std::string* DeclaredSizeName(const Value& input, int64_t axis) {
  const Type& declared = PortOf(input).declared;
  if (!input.dim(axis).symbol() || declared.rank() != input.rank()) return nullptr;
  return (*declared.shape)[axis].symbol();
}

bool RepeatsSizeNames(const Graph& graph) {
  std::set<std::string> names;
  return !std::ranges::all_of(NamedAxes(graph), [&](const NamedAxis& named) {
    return names.insert(*DeclaredSizeName(*named.input, named.axis)).second;
  });
}

void SeparateSizes(Model& model, const std::set<std::string>& stated) {
  std::set<std::string> taken;
  std::set<std::string> seen;
  for (const Value* input : model.graph().inputs()) {
    for (const Dim& size : input->type().shape.value_or(Dims())) {
      if (!size.symbol()) continue;
      taken.insert(*size.symbol());
      if (stated.contains(PortOf(*input).name)) seen.insert(*size.symbol());
    }
  }
  for (Value* input : model.graph().inputs()) {
    const std::string& name = PortOf(*input).name;
    Type type = input->type();
    if (!type.shape || stated.contains(name)) continue;
    for (Dim& size : *type.shape) {
      if (!size.symbol() || seen.insert(*size.symbol()).second) continue;
      std::string symbol = Format("{}@{}", *size.symbol(), name);
      while (!taken.insert(symbol).second) symbol += '\'';
      size = Dim::Symbol(std::move(symbol));
    }
    Mutation::SetType(*input, std::move(type));
  }
}

void JoinSizes(Model& model, const std::set<std::string>& names) {
  bool changed = false;
  for (const auto& [input, axis] : NamedAxes(model.graph())) {
    const std::string& name = *DeclaredSizeName(*input, axis);
    if (!names.contains(name) || input->dim(axis) == Dim::Symbol(name)) continue;
    Type type = input->type();
    (*type.shape)[axis] = Dim::Symbol(name);
    Mutation::SetType(*input, std::move(type));
    changed = true;
  }
  try {
    if (changed) InferTypes(model);
  } catch (const Error&) {
    // The caller has yet to give these sizes their values.
    return;
  }
}

std::vector<size_t> AgreeingSizes(const Graph& graph, std::span<const Shapes> feeds) {
  std::map<std::pair<std::string, Ints>, size_t> firsts;
  std::vector<size_t> places;
  for (const NamedAxis& named : NamedAxes(graph)) {
    Ints sizes;
    for (const Shapes& feed : feeds) {
      const int64_t size = FedSize(named, feed);
      sizes.push_back(size < 0 ? -1 - std::ssize(places) : size);
    }
    const std::pair key = {*DeclaredSizeName(*named.input, named.axis), std::move(sizes)};
    places.push_back(firsts.try_emplace(key, places.size()).first->second);
  }
  return places;
}

bool AssumeNamedSizesEqual(Model& model, std::span<const Shapes> feeds) {
  const std::vector<NamedAxis> axes = NamedAxes(model.graph());
  const std::vector<size_t> places = AgreeingSizes(model.graph(), feeds);
  const auto size_at = [&](size_t place) { return axes[place].input->dim(axes[place].axis); };
  std::map<std::string, Dim> joined;
  for (size_t place = 0; place < axes.size(); ++place) {
    const Dim size = size_at(place), first = size_at(places[place]);
    if (size != first) joined.emplace(*size.symbol(), first);
  }
  if (joined.empty()) return false;

  std::vector<Type> before;
  for (const Value* input : model.graph().inputs()) before.push_back(input->type());
  std::vector<Type> after = before;
  for (const auto& [input, axis] : axes) {
    Dim& size = (*after[input->index()].shape)[axis];
    if (const auto first = joined.find(*size.symbol()); first != joined.end()) size = first->second;
  }
  try {
    SetInputTypes(model, after);
    return true;
  } catch (const Error&) {
    SetInputTypes(model, before);
    return false;
  }
}

}  // namespace tenon
