#pragma once

#include <memory>
#include <vector>

#include "analysis/job.h"
#include "ops/named_sizes.h"
#include "support/fork.h"

namespace tenon {

// The programs of a predictor and its clones. A program takes sizes of one name to be equal, and a
// Paddle or Caffe model's declared sizes are only a default. A feed that contradicts either gets a
// program of its own, from the import on. Thread-safe.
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
  struct Rebuilt {
    // The most recently made comes last.
    std::vector<std::shared_ptr<const Program>> programs;
    // The shapes that the first program takes, with -1 for each size that has been fed otherwise.
    Shapes freed;
    // The feeds that have told sizes of one name apart.
    std::vector<Shapes> feeds;
  };

  // Each adds to `rebuilt` what it has learnt, and may return the latest program.
  std::shared_ptr<const Program> WithSizesFreed(const Shapes& fed, Rebuilt& rebuilt) const;
  std::shared_ptr<const Program> WithSizesApart(const Shapes& fed, Rebuilt& rebuilt) const;
  std::shared_ptr<const Program> Build(const Shapes& fed, const std::vector<Shapes>& others) const;

  std::shared_ptr<const Program> first_;
  Report report_;
  // Null if no feed can call for another program.
  std::unique_ptr<const Job> request_;
  bool sizes_are_defaults_;
  // Guards `rebuilt_`, and is not held while a program is built.
  ForkSafeMutex mutex_;
  Rebuilt rebuilt_;
};

}  // namespace tenon
