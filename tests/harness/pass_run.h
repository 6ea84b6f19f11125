// Golden-graph tests: text in, text out, and a numeric comparison.
//
//   const PassRun run = RunPass("conv_bn_fuse_pass", kText, {"w", "mean", Positive("var")});
//   CHECK(run.GoldenDiff("no_bias") == "");
//   CHECK(run.Mismatch({{"N", 2}}) == "");
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "eval/runner.h"
#include "pass_manager/options.h"
#include "pass_manager/report.h"
#include "tests/harness/harness.h"

namespace tenon::testing {

// An input that the test turns into a constant of seeded values in [low, high).
struct Weight {
  Weight(const char* input) : name(input) {}  // NOLINT(google-explicit-constructor)
  Weight(const char* input, double from, double to) : name(input), low(from), high(to) {}

  std::string name;
  double low = -1;
  double high = 1;
};

using Weights = std::vector<Weight>;

inline Weight Positive(const char* name) { return {name, 0.5, 1.5}; }

struct PassSetup {
  int64_t opset = 21;
  // "onnx", or "cpu" for a target that can hold `tenon.*` operators.
  std::string target = "onnx";
  Options options = {};
  // Passes that bring the text into the form which the pass expects. They run first.
  std::vector<std::string> first = {};
};

// The size of each symbol. One that is not listed is 3.
using Sizes = std::map<std::string, int64_t>;

class PassRun {
 public:
  const Model& model() const { return *after_; }
  const Model& original() const { return *original_; }
  // The graph's text after the pass.
  std::string After() const;
  // Its operators in order, nested ones too: "Conv Relu".
  std::string Operators() const;
  bool Unchanged() const { return record_.rewrites == 0; }
  // The condition that refused the match which ends at this node (an unnamed node goes by its first
  // result), or "no miss".
  std::string MissedAt(const std::string& node) const;
  std::string MissDetail(const std::string& node) const;

  // Empty if the graph is the one in tests/goldens/<pass>/<name>.txt; else a diff.
  // `./dev test --update-goldens` rewrites the file.
  std::string GoldenDiff(const std::string& name) const;

  // Evaluates the graph as it was parsed and as it is now; empty if they agree. Inputs that `feeds`
  // lacks are seeded: floats in [-1, 1), integers and booleans 0 or 1.
  std::string Mismatch(const Sizes& sizes = {}, const NamedTensors& feeds = {}, double atol = 1e-5,
                       double rtol = 1e-4) const;

 private:
  friend PassRun RunPass(const std::string&, std::string_view, const Weights&, const PassSetup&);
  const Remark* FindMiss(const std::string& node) const;

  std::shared_ptr<const Model> original_;
  std::shared_ptr<const Model> after_;
  PassRecord record_;
};

// `text` is a graph in ONNX's text syntax. It is verified before and after the pass, and the test
// fails if a second run changes it again.
PassRun RunPass(const std::string& pass, std::string_view text, const Weights& weights = {},
                const PassSetup& setup = {});

// The parts of RunPass, for tests of whole lists and of backends.
std::unique_ptr<Model> ParseWithWeights(std::string_view text, const Weights& weights,
                                        int64_t opset = 21);
std::vector<Datum> SeededInputs(const Model& model, const Sizes& sizes = {},
                                const NamedTensors& feeds = {});
// Empty if `text` is what tests/goldens/<name>.txt holds; else a diff.
std::string GoldenDiff(const std::string& name, const std::string& text);

}  // namespace tenon::testing
