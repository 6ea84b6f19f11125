// How the general generator computes an operator. A recipe never touches memory: it asks for its
// operands' elements by their coordinates, and so is the same whether they are loaded or computed
// by the nodes that were fused before it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "backends/gpu/codegen/generator_table.h"

namespace tenon::gpu {

// A node at the sizes of one request, in the kernel that is being written. Elements are names or
// literals.
struct Site {
  const KernelRequest& request;
  KernelWriter& writer;
  std::function<std::string(size_t operand, const Indices& at)> read;

  const Node& node() const { return request.node; }
  const TensorSpec& in(size_t operand) const { return request.inputs[operand]; }
  const TensorSpec& out(size_t result = 0) const { return request.outputs[result]; }
  // The node's attribute `axis`, as an axis of the first operand.
  int64_t Axis() const;
  std::string ReadBroadcast(size_t operand, const Indices& at) const;
  // Of an operand with one element.
  std::string ReadScalar(size_t operand) const;
  // An element of `operand` as a position on an axis of `size`. One that is out of range faults.
  Index ReadPosition(size_t operand, const Indices& at, const Size& size) const;
  // Names an expression of the first result's type, or of float.
  std::string Let(const std::string& expression) const;
  std::string Float(const std::string& expression) const { return writer.Let("float", expression); }
};

// Gives the element `at` of one result.
using ElementRule = std::function<std::string(const Site&, const Indices& at, size_t result)>;

// Takes an element of a result.
using Sink = std::function<void(size_t result, const Indices& at, const std::string& value)>;
// Writes a whole kernel, in which each element of each result goes to the sink once.
using RowRule = std::function<KernelSource(const Site&, const Sink&)>;

// How often an operand's elements are read, which decides what may be fused before the node.
enum class Reach : std::uint8_t {
  kPointwise,  // At the result's own coordinates, with broadcasting.
  kOnce,       // Each at most once.
  kRepeats,    // One per element of the result, but perhaps the same one for many.
  kWindow,     // Many per element of the result.
};

struct Recipe {
  // One of these two, or neither if it has only `alone`.
  ElementRule element = {};
  RowRule rows = {};
  Reach reach = Reach::kPointwise;
  // For an operator that only permutes its first operand: where the element `at` of that goes.
  std::function<Indices(const KernelRequest&, const Indices& at)> destination = {};
  // Operands that are not data: their contents decide the kernel.
  std::vector<size_t> known_inputs = {};
  // It takes much more than a load does, so it is never computed twice.
  bool costly = false;
  // Axis 1 of the result is still the channels, so it takes the hinted layout.
  bool keeps_channels = true;
  // Asked of a node that is OnDeviceTypes.
  std::function<Verdict(const Node&)> supports = {};
  // For a node that is fused with no other, if there is a better way.
  std::function<GeneratedKernel(const KernelRequest&)> alone = {};
};

using Recipes = std::map<std::string, Recipe, std::less<>>;

const Recipes& AllRecipes();
// Null if there is none.
const Recipe* FindRecipe(const Node& node);
// Whether the node has a recipe that takes it.
Verdict RecipeSupports(const Node& node);

void AddLookups(Recipes& recipes);
void AddMovement(Recipes& recipes);
void AddNorms(Recipes& recipes);
void AddPointwise(Recipes& recipes);
void AddReductions(Recipes& recipes);
void AddStencils(Recipes& recipes);

// Whether it is a Concat that makes an output of the model by adding to an input of varying length,
// as a decoder does with its key/value cache. On its own, it can do so in place.
bool ExtendsCache(const Node& node);

// For operators with one result.
ElementRule OneResult(std::function<std::string(const Site&, const Indices& at)> rule);

// The first operand is a float.
Verdict OnFloats(const Node& node);

// `value`, a float, as it would be after a store as `dtype` and a load.
std::string RoundedTo(KernelWriter& writer, DType dtype, const std::string& value);

// The name of whether `position` is in [first, end).
std::string Within(KernelWriter& writer, const Index& position, const Size& first, const Size& end);

}  // namespace tenon::gpu
