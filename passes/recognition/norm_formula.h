// What the patterns of layer and RMS normalisation share. Both find the bare normalisation, with a
// scale of ones; norm_parameters.h then takes in what follows it.
#pragma once

#include <string>
#include <vector>

#include "passes/recognition/formula.h"

namespace tenon::recognition {

class NormFormula : public Formula {
 public:
  // `op` is the operator that the rule finds.
  NormFormula(std::string name, std::string op);

  Var x() const { return x_; }
  // A factor that the formula mixes in, and a term that it adds. Each may stay unbound.
  Var gain() const { return gain_; }
  Var offset() const { return offset_; }

  // The mean of `v`, which has x's shape, as a ReduceMean or as a scaled ReduceSum.
  Var Mean(Var v);
  // A statistic where it meets x, perhaps reshaped to get the reduced axes back.
  Var LinedUp(Var statistic);
  // sqrt(variance + epsilon), and its reciprocal.
  struct Deviation {
    Var root;
    Var inverse;
  };
  Deviation DeviationOf(Var variance);
  // v / deviation, perhaps with gain() among the factors.
  Var Rescaled(Var v, const Deviation& deviation);

  // Adds the conditions and the replacement, once the roots are set.
  Rule Finish();

  struct Reduction {
    NodeVar node;
    Var factor;
    Var divisor;
  };

 private:
  std::string op_;
  Var x_;
  Var gain_;
  Var offset_;
  Var epsilon_;
  std::vector<Reduction> reductions_;
  std::vector<Var> statistics_;
  std::vector<Var> reshapes_;
};

}  // namespace tenon::recognition
