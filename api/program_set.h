#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "analysis/job.h"

namespace tenon {

using Shapes = std::map<std::string, Ints>;

// The programs of a predictor and its clones. A Paddle or Caffe model's declared sizes are only a
// default, so a tensor of other sizes gets a program of its own, from the import on. Thread-safe.
class ProgramSet {
 public:
  // The job's stages have run.
  explicit ProgramSet(const Job& job);

  const std::shared_ptr<const Program>& first() const { return first_; }
  const Report& report() const { return report_; }

  // Whether `program`, one of this set, is the one to give these inputs to.
  bool Suits(const Program& program, const Shapes& fed) const;
  std::shared_ptr<const Program> For(const Shapes& fed);

 private:
  std::shared_ptr<const Program> Build(const Shapes& fed) const;

  std::shared_ptr<const Program> first_;
  Report report_;
  // Null if sizes cannot be overridden.
  std::unique_ptr<const Job> request_;
  std::mutex mutex_;
  // The most recently made comes last.
  std::vector<std::shared_ptr<const Program>> others_;
  // The shapes that the first program takes, with -1 for each size that has been fed otherwise.
  Shapes freed_;
};

}  // namespace tenon
