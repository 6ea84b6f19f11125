// An accelerator's profile, against which a model is then checked.
#include "api/check.h"
#include "fuzz/harness.h"

void tenon::fuzz::Consume(std::string_view input) {
  const MemoryFile profile(input);
  Config config = SmallJob();
  config.SetTarget(profile.path());
  CheckModel(config).ToText();
}
