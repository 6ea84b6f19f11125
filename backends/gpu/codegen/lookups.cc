// Operators whose positions are data. Every one is checked.

#include "backends/gpu/codegen/recipe.h"
#include "backends/gpu/codegen/sweep.h"

namespace tenon::gpu {
namespace {

std::string Gather(const Site& site, const Indices& at) {
  const int64_t axis = site.Axis();
  const auto first = at.begin() + axis, end = first + site.in(1).rank();
  Indices from(at.begin(), first);
  from.push_back(site.ReadPosition(1, {first, end}, SizeOf(site.in(0), axis)));
  from.insert(from.end(), end, at.end());
  return site.read(0, from);
}

// The element of operand 0 that GatherElements reads, or ScatterElements writes.
Indices ElementTarget(const Site& site, Indices at) {
  const int64_t axis = site.Axis();
  for (int64_t other = 0; other < site.in(0).rank(); ++other) {
    if (other != axis && site.in(1).shape[other] > site.in(0).shape[other]) {
      throw Unimplemented("the indices are larger than the data");
    }
  }
  at[axis] = site.ReadPosition(1, at, SizeOf(site.in(0), axis));
  return at;
}

// The same, for GatherND and ScatterND.
Indices TupleTarget(const Site& site, const Indices& at) {
  const auto end_of_tuple = at.begin() + site.in(1).rank() - 1;
  Indices target(at.begin(), at.begin() + site.node().IntOr("batch_dims", 0));
  for (int64_t part = 0; part < site.in(1).shape.back(); ++part) {
    Indices in_tuple(at.begin(), end_of_tuple);
    in_tuple.emplace_back(part);
    target.push_back(site.ReadPosition(1, in_tuple, SizeOf(site.in(0), std::ssize(target))));
  }
  target.insert(target.end(), end_of_tuple, at.end());
  return target;
}

std::string ReverseSequence(const Site& site, const Indices& at) {
  const int64_t axis = site.node().Int("time_axis");
  const Size steps = SizeOf(site.in(0), axis);
  const std::string length = site.writer.Let("u64", site.read(1, {at[1 - axis]}));
  site.writer.FaultIf(Format("{} > {}", length, steps),
                      OutOfRange("a sequence length is outside [0, {}]", steps.value()));
  Indices from = at;
  from[axis] = site.writer.LetIndex(
      Format("{0} < {1} && {1} <= {2} ? {1} - 1 - {0} : {0}", at[axis].text(), length, steps),
      steps);
  return site.read(0, from);
}

using Target = std::function<Indices(const Site&, const Indices&)>;

Recipe Gathering(const Target& target) {
  return {.element = OneResult(
              [=](const Site& site, const Indices& at) { return site.read(0, target(site, at)); }),
          .reach = Reach::kRepeats,
          .keeps_channels = false};
}

// One launch copies the data, and the next writes the updates over it.
GeneratedKernel Scatter(const KernelRequest& request, const Target& target) {
  const Sweep copy = {request.outputs[0], [&](KernelWriter& writer, const Indices& at) {
                        WriteResult(writer, request, 0, at, ReadOperand(writer, request, 0, at));
                      }};
  const Sweep update = {request.inputs[2], [&](KernelWriter& writer, const Indices& at) {
                          const Site site{request, writer,
                                          [&](size_t operand, const Indices& from) {
                                            return ReadOperand(writer, request, operand, from);
                                          }};
                          const Indices to = target(site, at);
                          WriteResult(writer, request, 0, to, site.read(2, at));
                        }};
  GeneratedKernel kernel;
  AddSweeps(kernel, "copy", request, {&copy, 1});
  AddSweeps(kernel, "scatter", request, {&update, 1});
  return kernel;
}

Recipe Scattering(const Target& target) {
  return {.supports =
              [](const Node& node) {
                return node.String("reduction") == "none" ? Verdict(true)
                                                          : Verdict::No("it has a reduction");
              },
          .alone = [=](const KernelRequest& request) { return Scatter(request, target); }};
}

}  // namespace

void AddLookups(Recipes& recipes) {
  recipes["Gather"] = {
      .element = OneResult(Gather), .reach = Reach::kRepeats, .keeps_channels = false};
  recipes["GatherElements"] = Gathering(ElementTarget);
  recipes["GatherND"] = Gathering(TupleTarget);
  recipes["ReverseSequence"] = {
      .element = OneResult(ReverseSequence), .reach = Reach::kRepeats, .keeps_channels = false};
  recipes["ScatterElements"] = Scattering(ElementTarget);
  recipes["ScatterND"] = Scattering(TupleTarget);
}

}  // namespace tenon::gpu
