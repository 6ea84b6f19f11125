#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "ir/model.h"
#include "support/type_map.h"
#include "support/verdict.h"

namespace tenon {

// A property of every target: the opset that the job asks for; 0 for none.
struct RequestedOpset {
  int64_t number = 0;
};

// What a pass may know of where the model is going. No pass looks at an opset number: it asks.
struct Target {
  using WriteCheck =
      std::function<Verdict(const Model&, std::string_view op, DType, const Attributes&)>;

  std::string name;
  // Whether tenon itself runs the result, so that `tenon.*` operators are of use.
  bool runs = false;
  // Empty if everything can be written.
  WriteCheck write_check = {};
  // The operators outside the standard that it has. A file for it holds them as they are.
  std::set<std::string, std::less<>> operators = {};
  // Whether such a file holds other fused operators as local functions, and not in pieces.
  bool keeps_fusions = false;
  // What its own passes and backends know of it, such as an accelerator's profile.
  TypeMap properties = {};

  // Whether the result can hold operator `op`, with a first operand of `dtype` and with these
  // attributes (only those that later versions of the operator added need be given).
  Verdict CanWrite(const Model& model, std::string_view op, DType dtype,
                   const Attributes& attributes = {}) const {
    if (!write_check || operators.contains(op)) return true;
    return write_check(model, op, dtype, attributes);
  }
};

}  // namespace tenon
