// What the tests of both cells share.
#pragma once

#include <string>

#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {

// A cell of 2 hidden units whose input has 4 features. `body` makes y from x, the layer's f and b,
// and the cell's w, r and biases.
struct ProjectedCell {
  std::string cell;
  std::string body;
  int depth = 3;
  int directions = 1;
  std::string inputs = "";
  std::string outputs = "y";
  std::string type = "float";
  Weights weights = {"f", "b", "w", "r", "biases"};

  PassRun Run() const {
    const int gates = cell == "GRU" ? 6 : 8;
    const std::string text = Format(
        "g ({0}[T,N,{1}] x, {0}[{1},4] f, {0}[4] b, {0}[{2},{3},4] w, {0}[{2},{3},2] r, "
        "{0}[{2},{4}] biases{5}) => ({6}) {{ {7} }}",
        type, depth, directions, gates, 2 * gates, inputs, outputs, body);
    return RunPass(cell == "GRU" ? "fc_gru_fuse_pass" : "fc_lstm_fuse_pass", text, weights);
  }
};

// The nearest misses of the simplest match, each with one thing wrong.
struct Refusals {
  explicit Refusals(const std::string& cell) {
    const ProjectedCell plain = {cell,
                                 Format("p = MatMul(x, f) y = {}<hidden_size = 2>(p, w, r)", cell)};
    const auto miss = [&](const std::function<void(ProjectedCell&)>& spoil) {
      ProjectedCell spoilt = plain;
      spoil(spoilt);
      return spoilt.Run().MissedAt("y");
    };
    variable_weights = miss([](ProjectedCell& c) { c.weights = {"f", "r"}; });
    bottleneck = miss([](ProjectedCell& c) { c.depth = 64; });
    layer_stays = miss([](ProjectedCell& c) {
      c.depth = 5;
      c.outputs = "y, p";
    });
    const auto fed_by = [&](const char* step) {
      return miss([&](ProjectedCell& c) {
        c.body = Format("p = MatMul(x, f) t = {}(p) y = {}<hidden_size = 2>(t, w, r)", step, cell);
      });
    };
    activation = fed_by("Relu");
    torn_rows = fed_by("Transpose<perm = [2, 1, 0]>");
    overflow = miss([](ProjectedCell& c) {
      c.type = "float16";
      c.weights = {{"f", 200, 300}, {"w", 200, 300}};
    });
  }

  std::string variable_weights, bottleneck, layer_stays, activation, torn_rows, overflow;
};

}  // namespace tenon::testing
