#pragma once

#include <string>

#include "support/make_error.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {

// A graph from `x` to `y`, in which the usual numbers are at hand by name.
inline std::string Spelt(const std::string& body, const std::string& inputs = "float[N,4,6] x",
                         const std::string& outputs = "y") {
  return Format(R"(g ({}) => ({})
      <float zero = {{0}}, float half = {{0.5}}, float one = {{1}}, float two = {{2}},
       float three = {{3}}, float six = {{6}}, float eps = {{1e-3}}, int64[1] last = {{-1}}> {{
        {}
      }})",
                inputs, outputs, body);
}

// The line that defines one more float.
inline std::string Let(const std::string& name, double value) {
  return Format("{} = Constant<value = float {{{:.9e}}}>()\n", name, value);
}

// The line that defines a list of integers.
inline std::string List(const std::string& name, const std::string& numbers) {
  return Format("{} = Constant<value_ints = [{}]>()\n", name, numbers);
}

}  // namespace tenon::testing
