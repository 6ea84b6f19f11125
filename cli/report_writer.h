#pragma once

#include <memory>
#include <string>

#include "analysis/job.h"
#include "cli/arguments.h"

namespace tenon::cli {

// Writes the file that --report names, if any: a page if it ends in ".html", and else JSON.
class ReportWriter {
 public:
  // Before RunStages, since a page is drawn as the passes run. It must outlive them.
  ReportWriter(const Arguments& arguments, Job& job);
  ~ReportWriter();

  void Write(const Report& report) const;

 private:
  class Page;

  std::string path_;
  std::unique_ptr<Page> page_;
};

}  // namespace tenon::cli
