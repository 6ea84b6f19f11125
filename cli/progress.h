#pragma once

#include <functional>
#include <memory>
#include <string>

#include "analysis/job.h"
#include "cli/arguments.h"

namespace tenon::cli {

// One line on standard error that says what is under way, and erases itself. It appears only on a
// terminal, and only once the work has taken a second.
class Progress : private PassObserver {
 public:
  explicit Progress(const Arguments& arguments);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() override;

  void Set(const std::string& activity);
  // Shows the job's passes, and makes way for its warnings and reports.
  void Watch(Job& job);
  // Calls `print` with the line out of the way.
  void Interrupt(const std::function<void()>& print);
  // Erases the line for good.
  void Stop();

 private:
  struct Line;

  void BeforePass(const std::string& pass, const Model& model) override;
  void AfterPass(const PassRecord& record, const Model& model) override;

  // Null if nothing is shown.
  std::unique_ptr<Line> line_;
};

}  // namespace tenon::cli
