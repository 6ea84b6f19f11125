// Makes errors from format strings: `throw NotFound("no input '{}'", name).WithHint(...)`.
#pragma once

#include <fmt/base.h>

#include <string>

#include "support/error.h"

namespace tenon {
namespace internal {

std::string Format(fmt::string_view format, fmt::format_args args);
[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

template <ErrorCategory kCategory>
struct ErrorFactory {
  template <typename... Args>
  [[nodiscard]] Error operator()(fmt::format_string<Args...> format, Args&&... args) const {
    return {kCategory, Format(format.str, fmt::make_format_args(args...))};
  }
};

}  // namespace internal

// `fmt::format`, without the cost of compiling <fmt/format.h> into every file.
template <typename... Args>
std::string Format(fmt::format_string<Args...> format, Args&&... args) {
  return internal::Format(format.str, fmt::make_format_args(args...));
}

// NOLINTBEGIN(readability-identifier-naming): these are called like functions.
inline constexpr internal::ErrorFactory<ErrorCategory::kInvalidArgument> InvalidArgument;
inline constexpr internal::ErrorFactory<ErrorCategory::kNotFound> NotFound;
inline constexpr internal::ErrorFactory<ErrorCategory::kOutOfRange> OutOfRange;
inline constexpr internal::ErrorFactory<ErrorCategory::kAlreadyExists> AlreadyExists;
inline constexpr internal::ErrorFactory<ErrorCategory::kResourceExhausted> ResourceExhausted;
inline constexpr internal::ErrorFactory<ErrorCategory::kPreconditionNotMet> PreconditionNotMet;
inline constexpr internal::ErrorFactory<ErrorCategory::kPermissionDenied> PermissionDenied;
inline constexpr internal::ErrorFactory<ErrorCategory::kExecutionTimeout> ExecutionTimeout;
inline constexpr internal::ErrorFactory<ErrorCategory::kUnimplemented> Unimplemented;
inline constexpr internal::ErrorFactory<ErrorCategory::kUnavailable> Unavailable;
inline constexpr internal::ErrorFactory<ErrorCategory::kFatal> Fatal;
inline constexpr internal::ErrorFactory<ErrorCategory::kExternal> External;
// NOLINTEND(readability-identifier-naming)

}  // namespace tenon

// For tenon's own invariants, never for bad input. Throws (Fatal), in every build mode.
#define TENON_CHECK(condition) \
  ((condition) ? void() : ::tenon::internal::CheckFailed(#condition, __FILE__, __LINE__))
