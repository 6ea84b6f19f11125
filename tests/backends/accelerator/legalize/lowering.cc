#include "tests/backends/accelerator/legalize/lowering.h"

#include <algorithm>
#include <cmath>

#include "backends/accelerator/judge.h"
#include "formats/profile/load_profile.h"
#include "ir/printer.h"
#include "ops/verifier.h"
#include "pass_manager/pass_manager.h"
#include "runtime/executor.h"
#include "support/files.h"
#include "support/text.h"
#include "tests/harness/jobs.h"

namespace tenon::testing {
namespace {

// A Cast at the border stays on the host of a chip that lacks one of its types.
std::string FirstRefusal(const Model& model, const Profile& profile) {
  const Ranges ranges(model);
  for (const Node& node : model.graph().nodes()) {
    if (node.Is("Cast") && (node.input(0)->IsInput() || node.output()->IsOutput())) continue;
    const Judgement judgement = Judge(profile, node, &ranges);
    if (!judgement.Fits() || !judgement.own_operator.empty()) {
      return Format("{}: {}", Describe(node), judgement.Reason());
    }
  }
  return "";
}

std::string FirstMismatch(const std::vector<Datum>& actual, const std::vector<Datum>& expected,
                          double tolerance) {
  for (size_t i = 0; i < expected.size(); ++i) {
    double largest = 0;
    for (const double number : expected[i].tensor().ToDoubles())
      largest = std::isfinite(number) ? std::max(largest, std::abs(number)) : largest;
    const std::string mismatch = Mismatch(actual.at(i), expected[i], tolerance * largest, 0);
    if (!mismatch.empty()) return Format("output {}: {}", i, mismatch);
  }
  return "";
}

}  // namespace

std::string ProfileFile(std::string_view json) {
  static const TempDir kFolder;
  const std::string path = kFolder / Format("{:x}.json", Attribute(std::string(json)).Hash());
  WriteFile(path, json);
  return path;
}

std::string ChipWithout(std::initializer_list<std::string_view> lacked, std::string_view more) {
  std::vector<std::string> names;
  const std::shared_ptr<const Profile> full = LoadProfile("tensorturbo");
  for (const auto& [name, limits] : full->operators) {
    if (std::ranges::count(lacked, name) == 0) names.push_back(Format(R"("{}")", name));
  }
  return ProfileFile(Format(R"({{"name": "chip", "float_type": "float16", {} "operators": [{}]}})",
                            more, Join(names, ", ")));
}

std::string AtOpset9() { return ProfileFile(R"({"extends": "tensorturbo", "opset": 9})"); }

PassRun Legalize(const std::string& pass, std::string_view text, const Lowering& setup) {
  return RunPass(pass, text, setup.weights, {.opset = setup.opset, .target = setup.target});
}

std::string LoweringFault(std::string_view text, const Lowering& setup) {
  std::unique_ptr<Model> model = ParseWithWeights(text, setup.weights, setup.opset);
  const std::shared_ptr<const Profile> profile = LoadProfile(setup.target);
  if (FirstRefusal(*model, *profile).empty()) return Format("nothing is refused in {}", text);
  const std::vector<Datum> inputs = SeededInputs(*model, {}, setup.feeds);
  const std::vector<Datum> expected = Reference()->Run(model->graph(), inputs);

  ManagerFor(setup.target).Run(JobFor(setup.target).passes, *model);
  Verify(*model);
  const std::string lowered = Format("\nin {}\nlowered to {}", text, Print(*model));
  if (const std::string refusal = FirstRefusal(*model, *profile); !refusal.empty())
    return refusal + lowered;
  const std::string inexact =
      FirstMismatch(Reference()->Run(model->graph(), inputs), expected, 2e-5);
  if (!inexact.empty()) return Format("in float32, {}{}", inexact, lowered);

  Executor executor(std::make_shared<Program>(std::move(model), JobFor(setup.target).backends,
                                              Reference(), ProgramOptions{.threads = 1}));
  const std::string simulated = FirstMismatch(executor.Run(inputs), expected, setup.tolerance);
  return simulated.empty() ? "" : Format("simulated, {}{}", simulated, lowered);
}

}  // namespace tenon::testing
