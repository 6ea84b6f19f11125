// Lets a type rule borrow that of the standard operator which its own resembles.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "ops/type_context.h"

namespace tenon::contrib {

// Those of the node's attributes that `op` has too.
Attributes AttributesFor(const Node& node, const std::string& op);

// The types of the first `count` results of `op`, on these operands and with those attributes.
std::vector<Type> StandardResults(const Node& node, const std::string& op,
                                  const std::vector<Operand>& operands, size_t count = 1);

// The shape of the result of `op` on floats of these shapes.
std::optional<Dims> ShapeInFloats(const TypeContext& context, const std::string& op,
                                  const std::vector<std::optional<Dims>>& shapes);

// The shape of an image, with its channels moved from the last axis to the second, and back.
std::optional<Dims> ChannelsFirst(std::optional<Dims> shape);
std::optional<Dims> ChannelsLast(std::optional<Dims> shape);

}  // namespace tenon::contrib
