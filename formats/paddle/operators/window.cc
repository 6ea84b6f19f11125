#include "formats/paddle/operators/window.h"

#include <algorithm>
#include <utility>

#include "support/make_error.h"

namespace tenon::paddle {

Window::Window(const Call& op, const Expr& x, Ints sizes) : kernel(std::move(sizes)) {
  const size_t rank = kernel.size();
  if (x.rank() != std::ssize(kernel) + 2) {
    throw InvalidArgument("its window has {} axes, but its operand is {}", rank,
                          ToString(x.value()->type()));
  }
  const std::string rule = op.Text("padding_algorithm", "EXPLICIT");
  strides = op.Counts("strides", rank, 1);
  dilations = rule == "SAME" ? Ints(rank, 1) : op.Counts("dilations", rank, 1);
  pads.assign(2 * rank, 0);
  if (rule == "VALID") return;
  if (rule != "SAME") {
    // One for each axis, or each axis's two side by side.
    const size_t each = op.Get("paddings").ints.size() == 2 * rank ? 2 : 1;
    const Ints given = op.Counts("paddings", each * rank, 0);
    for (size_t i = 0; i < rank; ++i) {
      pads[i] = given[each * i];
      pads[rank + i] = given[each * i + each - 1];
    }
    return;
  }
  for (size_t i = 0; i < rank; ++i) {
    // The last window starts this many cells before the end.
    const Dim left =
        kernel[i] == 1 ? 1 : Mod(x.dim(2 + static_cast<int64_t>(i)) - 1, strides[i]) + 1;
    if (!left.IsNumber() && strides[i] > 1) {
      pads.clear();
      return;
    }
    const int64_t total = std::max<int64_t>(kernel[i] - (left.IsNumber() ? left.number() : 1), 0);
    pads[i] = total / 2;
    pads[rank + i] = total - total / 2;
  }
}

Attributes Window::ToAttributes() const {
  const Attributes common = {{"kernel_shape", kernel}, {"strides", strides}};
  return common.With(pads.empty() ? Attributes{{"auto_pad", "SAME_UPPER"}}
                                  : Attributes{{"pads", pads}});
}

}  // namespace tenon::paddle
