// Compiles as C++17.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

namespace tenon {

enum class LogLevel : std::uint8_t { kInfo, kWarning, kOff };

// Each job has its own logger, so two predictors in one process do not share settings.
class Logger {
 public:
  using Sink = std::function<void(LogLevel, std::string_view)>;

  LogLevel level() const { return level_; }
  // Drops messages below `level`.
  void SetLevel(LogLevel level) { level_ = level; }
  // Sends messages to `sink` in place of standard error.
  void SetSink(Sink sink) { sink_ = std::move(sink); }

  void Info(std::string_view message) const { Log(LogLevel::kInfo, message); }
  void Warn(std::string_view message) const { Log(LogLevel::kWarning, message); }

 private:
  void Log(LogLevel level, std::string_view message) const;

  LogLevel level_ = LogLevel::kWarning;
  Sink sink_;
};

}  // namespace tenon
