// The one exception type that tenon throws. Compiles as C++17.
#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace tenon {

// Paddle's twelve categories, with its numbers.
enum class ErrorCategory : std::uint8_t {
  kInvalidArgument = 1,  // A bad value, shape, type or file.
  kNotFound,             // Something asked for does not exist.
  kOutOfRange,           // An index past the valid range.
  kAlreadyExists,        // The thing being created is there already.
  kResourceExhausted,    // Memory, disk or a stated limit has run out.
  kPreconditionNotMet,   // The current state does not allow the call.
  kPermissionDenied,     // The caller may not do this.
  kExecutionTimeout,     // A time or step budget passed first.
  kUnimplemented,        // The feature is missing.
  kUnavailable,          // Cannot be had now, such as a device.
  kFatal,                // One of tenon's own invariants is broken.
  kExternal,             // A third-party library failed.
};

std::string_view ToString(ErrorCategory category);

// `what()` is "(Category) summary", then "  [Hint: ...]" on a second line if there is a hint.
class Error : public std::exception {
 public:
  Error(ErrorCategory category, std::string summary, std::string hint = {});

  ErrorCategory category() const { return category_; }
  const std::string& summary() const { return summary_; }
  const std::string& hint() const { return hint_; }
  const char* what() const noexcept override { return message_.c_str(); }

  Error WithHint(std::string hint) const;
  // The same error, with its summary led by "place: ".
  Error At(std::string_view place) const;

 private:
  ErrorCategory category_;
  std::string summary_;
  std::string hint_;
  std::string message_;
};

}  // namespace tenon
