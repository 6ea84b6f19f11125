// An accelerator's profile, against which a model's nodes are then judged.
#include "api/check.h"
#include "api/make_job.h"
#include "facts/ranges.h"
#include "formats/profile/load_profile.h"
#include "tests/fuzz/harness.h"

void tenon::fuzz::Consume(std::string_view input) {
  static const std::unique_ptr<Model> kModel = ReadModel(SmallJob());
  const Profile profile = ParseProfile(std::string(input), "chip.json");
  const Ranges ranges(*kModel);
  for (const Node& node : kModel->graph().nodes()) JudgeOnProfile(profile, node, ranges);
}
