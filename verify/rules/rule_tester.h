// Tries a rule on graphs that are built from its own pattern. It is a test, and not a proof.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "pass_manager/pass.h"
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

// Builds graphs from `entry`, which is written as one of a pipeline file's `rules` but needs only
// `match`. Lets `pass` make one rewrite of each, and compares. The finding is the same on each run.
RuleFinding TestRule(const JsonReader& entry, const PassDef& pass,
                     const std::shared_ptr<const OpRegistry>& ops,
                     const PassEnvironment& environment);

}  // namespace tenon
