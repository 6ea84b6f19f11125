#include "support/logger.h"

#include <fmt/base.h>

#include <cstdio>

#include "support/printable.h"

namespace tenon {

void Logger::Log(LogLevel level, std::string_view message) const {
  if (level < level_) return;
  if (sink_) {
    sink_(level, PrintableLines(message));
  } else {
    fmt::print(stderr, "{}{}\n", level == LogLevel::kWarning ? "warning: " : "",
               PrintableLines(message));
  }
}

}  // namespace tenon
