#include "cli/commands.h"
#include "cli/configure.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "support/make_error.h"
#include "verify/model_diff.h"

namespace tenon::cli {

ExitStatus Diff(const Arguments& arguments) {
  Progress progress(arguments);
  const auto [a, b] = ReadBoth(arguments, nullptr);
  progress.Set("matching the graphs");
  const ModelDiff diff = DiffModels(*a.model, *b.model);
  progress.Stop();

  Json json = {{"same", diff.IsEmpty()},
               {"interface", Lines(diff.interface)},
               {"operators", Json::array()},
               {"structure", Lines(diff.structure)},
               {"weights", diff.weights}};
  Rows counts;
  for (const auto& [op, in_a, in_b] : diff.operators) {
    counts.push_back({op, Format("{}", in_a), "->", Format("{}", in_b)});
    json["operators"].push_back({{"op", op}, {"a", in_a}, {"b", in_b}});
  }
  const std::string text = Format("- {}\n+ {}\n", arguments.model, arguments.other_model) +
                           Section(arguments, "\nInterface", Lines(diff.interface)) +
                           Section(arguments, "\nOperators", Lines(Table(counts, "lrlr"))) +
                           Section(arguments, "\nStructure", Lines(diff.structure)) +
                           Section(arguments, "\nWeights", diff.weights);
  Show(arguments, diff.IsEmpty() ? "The interface, structure and weights are the same.\n" : text,
       json);
  return diff.IsEmpty() ? kDone : kFaultFound;
}

}  // namespace tenon::cli
