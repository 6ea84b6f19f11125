#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>
#include <utility>

#include "facts/calibration.h"
#include "support/make_error.h"
#include "support/printable.h"
#include "support/stopwatch.h"

namespace tenon::cli {
namespace {

constexpr std::chrono::milliseconds kDelay(1000);
constexpr std::chrono::milliseconds kRefresh(200);
constexpr const char* kEraseLine = "\r\033[K";

size_t TerminalWidth() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

// A thread of its own draws it, so that it also moves during one long pass.
struct Progress::Line {
  std::mutex mutex;
  std::condition_variable wake;
  std::string activity = "reading the model";
  bool drawn = false;
  bool stopping = false;
  std::thread painter{[this] { Paint(); }};

  void Paint() {
    const Stopwatch stopwatch;
    std::unique_lock lock(mutex);
    for (auto wait = kDelay; !wake.wait_for(lock, wait, [&] { return stopping; });
         wait = kRefresh) {
      // A line that wrapped could not be erased.
      const std::string text = Format("[{:.0f} s] {}", stopwatch.ms() / 1000, activity);
      std::fputs((kEraseLine + text.substr(0, TerminalWidth() - 1)).c_str(), stderr);
      drawn = true;
    }
    Erase();
  }

  void Erase() {
    if (std::exchange(drawn, false)) std::fputs(kEraseLine, stderr);
  }
};

Progress::Progress(const Arguments& arguments) {
  if (!arguments.quiet && isatty(STDERR_FILENO)) line_ = std::make_unique<Line>();
}

Progress::~Progress() { Stop(); }

void Progress::Stop() {
  if (!line_) return;
  Interrupt([&] { line_->stopping = true; });
  line_->wake.notify_one();
  line_->painter.join();
  line_.reset();
}

void Progress::Set(const std::string& activity) {
  if (!line_) return;
  const std::lock_guard lock(line_->mutex);
  line_->activity = Printable(activity);
}

void Progress::Interrupt(const std::function<void()>& print) {
  if (!line_) return print();
  const std::lock_guard lock(line_->mutex);
  line_->Erase();
  print();
  std::fflush(stdout);
}

void Progress::Watch(Job& job) {
  if (!line_) return;
  job.observers.push_back(this);
  job.print = [this, print = job.print](std::string_view text) { Interrupt([&] { print(text); }); };
  Logger& logger = job.environment.logger;
  logger.SetSink([this, logger](LogLevel level, std::string_view message) {
    Interrupt([&] { level == LogLevel::kInfo ? logger.Info(message) : logger.Warn(message); });
  });
  if (!job.environment.calibration) return;
  Logger activities;
  activities.SetLevel(LogLevel::kInfo);
  activities.SetSink([this](LogLevel, std::string_view activity) { Set(std::string(activity)); });
  job.environment.calibration->SetLogger(activities);
}

void Progress::BeforePass(const std::string& pass, const Model& /*model*/) { Set(pass); }

void Progress::AfterPass(const PassRecord& /*record*/, const Model& /*model*/) {
  Set("preparing the result");
}

}  // namespace tenon::cli
