#include "support/error.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "support/make_error.h"
#include "support/printable.h"

namespace tenon {

std::string_view ToString(ErrorCategory category) {
  static constexpr std::array<std::string_view, 12> kNames = {"InvalidArgument",
                                                              "NotFound",
                                                              "OutOfRange",
                                                              "AlreadyExists",
                                                              "ResourceExhausted",
                                                              "PreconditionNotMet",
                                                              "PermissionDenied",
                                                              "ExecutionTimeout",
                                                              "Unimplemented",
                                                              "Unavailable",
                                                              "Fatal",
                                                              "External"};
  return kNames.at(static_cast<size_t>(category) - 1);
}

// Both texts may quote a model, and end up on a terminal.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
Error::Error(ErrorCategory category, std::string summary, std::string hint)
    : category_(category),
      summary_(PrintableLines(summary)),
      hint_(PrintableLines(hint)),
      message_(Format("({}) {}", ToString(category), summary_)) {
  if (!hint_.empty()) message_ += Format("\n  [Hint: {}]", hint_);
}

Error Error::WithHint(std::string hint) const { return {category_, summary_, std::move(hint)}; }

Error Error::At(std::string_view place) const {
  return {category_, Format("{}: {}", place, summary_), hint_};
}

namespace internal {

std::string Format(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

void CheckFailed(const char* condition, const char* file, int line) {
  throw Fatal("expected {} at {}:{}", condition, file, line)
      .WithHint("This is a bug in tenon or in a pass, not in the model.");
}

}  // namespace internal
}  // namespace tenon
