#include "support/logger.h"

#include <fmt/base.h>

#include <cstdio>

namespace tenon {

void Logger::Log(LogLevel level, std::string_view message) const {
  if (level < level_) return;
  if (sink_) {
    sink_(level, message);
  } else {
    fmt::print(stderr, "{}{}\n", level == LogLevel::kWarning ? "warning: " : "", message);
  }
}

}  // namespace tenon
