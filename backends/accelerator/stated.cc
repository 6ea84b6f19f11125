#include "backends/accelerator/stated.h"

#include <cmath>

#include "eval/indexing.h"
#include "ops/type_context.h"
#include "rewrite/rewriter.h"
#include "support/make_error.h"

namespace tenon::accelerator {
namespace {

const Node& ReaderOf(const Node& assume) {
  const Node* reader = &assume;
  while (reader->Is(kAssume) && reader->output()->use_count() > 0)
    reader = &(*reader->output()->uses().begin()).user();
  return *reader;
}

}  // namespace

Assumption StatedBy(const Node& assume) {
  return {.value = assume.input(0),
          .limit = {assume.Float("min"), assume.Float("max")},
          .reason = assume.String("reason"),
          .where = assume.input(1),
          .magnitude = {assume.Float("where_min"), assume.Float("where_below"),
                        /*excludes_high=*/true}};
}

std::optional<std::string> FindBreach(const Assumption& assumption, const Tensor& elements,
                                      const Tensor& where) {
  const Interval extent = Interval::Of(elements);
  if (assumption.limit.Holds({extent.low, extent.high})) return std::nullopt;
  const Ints shape =
      where.defined()
          ? ToNumbers(BroadcastShapes(ToDims(elements.shape()), ToDims(where.shape())).value())
                .value()
          : elements.shape();
  const std::vector<double> numbers = BroadcastTo(elements, shape).ToDoubles();
  const std::vector<double> conditions =
      where.defined() ? BroadcastTo(where, shape).ToDoubles() : std::vector<double>();
  for (size_t index = 0; index < numbers.size(); ++index) {
    if (!std::isfinite(numbers[index]) || assumption.limit.Holds(numbers[index])) continue;
    if (where.defined() && !assumption.magnitude.Holds(std::abs(conditions[index]))) continue;
    const std::string there =
        where.defined() && assumption.where != assumption.value
            ? Format(" where '{}' is {:g}", assumption.where->name(), conditions[index])
            : "";
    return Format("'{}' holds {:g}{}, but {}", assumption.value->name(), numbers[index], there,
                  assumption.reason);
  }
  return std::nullopt;
}

StatedAssumptions TakeStatedAssumptions(Model& model) {
  StatedAssumptions stated;
  Rewriter rewriter(model);
  rewriter.ForEachNode([&](Node& node) {
    if (!node.Is(kAssume)) return;
    Assumption assumption = StatedBy(node);
    // A condition that nothing else reads goes with the node.
    if (assumption.where && assumption.where->use_count() == 1) assumption.where = nullptr;
    if (const Node& reader = ReaderOf(node); !reader.Is(kAssume))
      stated[&reader].push_back(std::move(assumption));
    rewriter.Replace(node, node.input(0));
  });
  rewriter.Finish();
  return stated;
}

}  // namespace tenon::accelerator
