// Tries a rule on graphs that are built from its own pattern. It is a test, and not a proof.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pass_manager/pass_registry.h"
#include "support/json_reader.h"

namespace tenon {

struct RuleFinding {
  enum class Status : std::uint8_t { kPassed, kWrong, kUntested };

  std::string name;
  Status status = Status::kUntested;
  // The graphs that the rule rewrote, and on which both sides were compared.
  size_t instances = 0;
  // The smallest counter-example that was found, or why there was no instance.
  std::string detail = {};
  // An entry of `where`, as JSON, that excludes every failure that was found. May be empty.
  std::string condition = {};
};

std::string_view ToString(RuleFinding::Status status);
// A line, and then any detail, indented.
std::string ToString(const RuleFinding& finding);

// Builds graphs, lets one of `passes` make one rewrite of each, and compares. The
// findings are the same on each run.
class RuleTester {
 public:
  static constexpr size_t kInstances = 400;

  // It tries up to so many `instances` of each rule.
  RuleTester(const PassRegistry& passes, std::shared_ptr<const OpRegistry> ops,
             const PassEnvironment& environment, size_t instances)
      : passes_(passes), ops_(std::move(ops)), environment_(environment), instances_(instances) {}

  // `entry` is written as one of a pipeline file's `rules`, but needs only `name` and `match`. It
  // may list `numbers` to try, beside those that its text names.
  RuleFinding TestEntry(const JsonReader& entry) const;
  // For a pass in C++: a finding for each rule that it `Applies`, called "pass/rule". Such a name
  // selects that rule alone. Throws InvalidArgument for a pass that is a function.
  std::vector<RuleFinding> TestPass(const std::string& name) const;

 private:
  const PassRegistry& passes_;
  std::shared_ptr<const OpRegistry> ops_;
  const PassEnvironment& environment_;
  size_t instances_;
};

}  // namespace tenon
