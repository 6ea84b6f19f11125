// What verifying a job found. Compiles as C++17.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/error.h"

namespace tenon {

// How near one output is to the source's, over the finite elements of all inputs of ordinary size.
struct OutputAgreement {
  std::string name;
  double max_error = 0;
  // The L2 norm of the error, as a share of the source's.
  double relative_error = 0;
  double cosine = 1;
  // The share of rows whose largest element is in the same place; empty unless it has rows of
  // floats.
  std::optional<double> top_class = {};
};

struct Verified {
  // Who ran the source, and who ran the result: "onnxruntime" or "tenon".
  std::string judge;
  std::string result_run_by;
  // Why ONNX Runtime did not run the source, or the written file; empty if it did.
  std::string why;
  // "measured", or what the user gave.
  std::string tolerance;
  // A label for each set of inputs. It says so if tenon judged that set in ONNX Runtime's place.
  std::vector<std::string> inputs;
  std::vector<OutputAgreement> outputs;
  // Outputs that are empty or all NaN, that a plugin's operator makes random, or whose shape
  // rounding changes.
  std::vector<std::string> not_compared;
  double max_error = 0;
};

// The check was made, and it failed.
class OutputsChanged : public Error {
 public:
  // `pass` is empty if only the end result was checked.
  OutputsChanged(const std::string& pass, const std::string& problem, Verified findings);

  const std::string& pass() const { return pass_; }
  const std::string& problem() const { return problem_; }
  // Up to the inputs that showed the problem. `max_error` is infinite where there is no number for
  // it.
  const Verified& findings() const { return findings_; }

 private:
  std::string pass_;
  std::string problem_;
  Verified findings_;
};

}  // namespace tenon
