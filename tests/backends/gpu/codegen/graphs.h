// Graphs of many independent nodes, so that one program is built for all of them.
#pragma once

#include <string>
#include <vector>

#include "support/make_error.h"
#include "support/text.h"
#include "tests/backends/gpu/gpu_run.h"

namespace tenon::testing {

using Calls = std::vector<std::string>;

// Returns the result of each call, such as "Add(x, y)". `before` is any statements.
inline std::string EachOf(const std::string& inputs, const Calls& calls, std::string before = {}) {
  std::vector<std::string> results;
  for (const std::string& call : calls) {
    results.push_back(Format("r{}", results.size()));
    before += Format("\n{} = {}", results.back(), call);
  }
  return Format("g ({}) => ({}) {{ {} }}", inputs, Join(results), before);
}

// Returns all their results, joined along the first axis. Once fused, that is one kernel.
inline std::string Joined(const std::string& inputs, const Calls& calls, std::string before = {}) {
  std::vector<std::string> parts;
  for (const std::string& call : calls) {
    parts.push_back(Format("p{}", parts.size()));
    before += Format("\n{} = {}", parts.back(), call);
  }
  return EachOf(inputs, {Format("Concat<axis = 0>({})", Join(parts))}, before);
}

// A statement that names a list of int64.
inline std::string List(const std::string& name, const Ints& values) {
  return Format("\n{} = Constant<value_ints = {}>()", name, ToString(values));
}

}  // namespace tenon::testing
