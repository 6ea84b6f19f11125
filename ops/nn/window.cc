#include "ops/nn/window.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "ir/model.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

enum class AutoPad : std::uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

AutoPad ReadAutoPad(const Node& node) {
  const Attribute* attribute = node.FindAttr("auto_pad");
  if (!attribute || attribute->AsString().empty()) return AutoPad::kNotSet;
  return static_cast<AutoPad>(
      nn::Choice(node, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

bool IsSame(AutoPad mode) { return mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower; }

// A list of `count` values, each of which is at least `least` and by default just that.
Ints ReadList(const Node& node, const char* name, size_t count, int64_t least) {
  Ints values = node.IntsOr(name, {});
  if (values.empty()) values.assign(count, least);
  if (values.size() != count) {
    throw InvalidArgument("'{}' must have {} values, not {}", name, count,
                          ToString(ToDims(values)));
  }
  for (const int64_t value : values) {
    if (value < least || value > nn::kMaxAttribute) {
      throw InvalidArgument("each of '{}' must be from {} to {}, not {}", name, least,
                            nn::kMaxAttribute, value);
    }
  }
  return values;
}

Dims ReadKernel(const Node& node, const Dims& w) {
  Dims kernel(w.begin() + 2, w.end());
  if (!node.IntsOr("kernel_shape", {}).empty()) {
    const Ints declared = ReadList(node, "kernel_shape", kernel.size(), 1);
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      if (ProvablyDifferent(kernel[axis], declared[axis])) {
        throw InvalidArgument("'kernel_shape' is {}, but the weights have shape {}",
                              ToString(ToDims(declared)), ToString(w));
      }
    }
    return ToDims(declared);
  }
  for (const Dim& size : kernel) {
    if (ProvablyLess(size, 1) || ProvablyLess(nn::kMaxAttribute, size)) {
      throw InvalidArgument("a kernel cannot have shape {}", ToString(kernel));
    }
  }
  return kernel;
}

// What the attributes say, before the input's sizes are taken into account.
struct DeclaredWindow {
  Window window;
  Dims spans;  // From the first tap to the last, inclusive.
  AutoPad auto_pad;
};

DeclaredWindow ReadWindow(const Node& node, const Dims& x, const Dims& w) {
  if (x.size() < 3 || w.size() != x.size()) {
    throw InvalidArgument("the input, {}, and the kernel, {}, must have one rank of 3 or more",
                          ToString(x), ToString(w));
  }
  const size_t rank = x.size() - 2;
  const Dims kernel = ReadKernel(node, w);
  const AutoPad auto_pad = ReadAutoPad(node);
  const Ints pads =
      auto_pad == AutoPad::kNotSet ? ReadList(node, "pads", 2 * rank, 0) : Ints(2 * rank);

  Window window;
  window.kernel = ToNumbers(kernel).value_or(Ints());
  window.strides = ReadList(node, "strides", rank, 1);
  window.dilations = ReadList(node, "dilations", rank, 1);
  Dims spans;
  for (size_t axis = 0; axis < rank; ++axis) {
    window.pads_begin.emplace_back(pads[axis]);
    window.pads_end.emplace_back(pads[rank + axis]);
    spans.push_back((kernel[axis] - 1) * window.dilations[axis] + 1);
  }
  return {std::move(window), std::move(spans), auto_pad};
}

// Shares `total`, or nothing if it is negative, between the ends of an axis.
void SplitPadding(Window& window, size_t axis, const Dim& total, AutoPad mode) {
  const Dim padding = Max(total, 0);
  window.pads_begin[axis] =
      mode == AutoPad::kSameUpper ? FloorDiv(padding, 2) : CeilDiv(padding, 2);
  window.pads_end[axis] = padding - window.pads_begin[axis];
}

// Counts the windows on an axis that has `room` pixels beyond the first window, and at least
// `least_room`. The division rounds towards zero, as in ONNX's inference and ONNX Runtime, so a
// window that overhangs by less than a stride counts.
Dim PooledSize(const Dim& room, const Dim& least_room, int64_t stride) {
  const Dim whole = FloorDiv(room, stride) + 1;
  if (stride == 1 || ProvablyLessEqual(0, least_room)) return whole;
  return Max(whole, ProvablyLess(-stride, least_room) ? 1 : Min(CeilDiv(room, stride), 0) + 1);
}

Window SlidingWindow(const Node& node, const Dims& x, const Dims& w, bool pools) {
  auto [window, spans, auto_pad] = ReadWindow(node, x, w);
  for (size_t axis = 0; axis < spans.size(); ++axis) {
    const Dim& input = x[axis + 2];
    const int64_t stride = window.strides[axis];
    if (IsSame(auto_pad)) {
      window.output.push_back(CeilDiv(input, stride));
      const Dim slack = stride == 1 ? Dim(0) : window.output[axis] * stride - input;
      SplitPadding(window, axis, spans[axis] - stride + slack, auto_pad);
      continue;
    }
    const Dim end = input + window.pads_begin[axis];
    const Dim margin = window.pads_end[axis] - spans[axis] + stride;
    if (node.IntOr("ceil_mode", 0) != 0) {
      // Rounding up never adds a window that starts at or after the input's end.
      window.output.push_back(CeilDiv(end + Min(margin, 0), stride));
    } else if (pools && input != 0) {
      const Dim room = end + margin - stride;
      const Dim least_room =
          window.pads_begin[axis] + margin - stride + std::max<int64_t>(input.LowerBound(), 1);
      window.output.push_back(PooledSize(room, least_room, stride));
    } else {
      window.output.push_back(FloorDiv(end + margin, stride));
    }
    if (ProvablyLess(window.output[axis], pools || input == 0 ? 0 : 1)) {
      throw InvalidArgument("the window spans {} along axis {}, where the padded input has only {}",
                            ToString(spans[axis]), axis + 2, ToString(end + window.pads_end[axis]));
    }
  }
  return std::move(window);
}

// Before this opset, ONNX Runtime counts the part of an only window that overhangs as padding.
constexpr int64_t kFirstOpsetWithUncountedOverhang = 19;

bool CountsOverhang(const Node& node) {
  const auto& opsets = node.graph().model().info().opsets;
  return node.IntOr("count_include_pad", 0) != 0 && node.IntOr("ceil_mode", 0) == 0 &&
         opsets.contains("") && opsets.at("") < kFirstOpsetWithUncountedOverhang;
}

}  // namespace

Window ConvWindow(const Node& node, const Dims& x, const Dims& w) {
  return SlidingWindow(node, x, w, /*pools=*/false);
}

Window ConvTransposeWindow(const Node& node, const Dims& x, const Dims& w) {
  auto [window, spans, auto_pad] = ReadWindow(node, x, w);
  const size_t rank = spans.size();
  const Ints extra = ReadList(node, "output_padding", rank, 0);
  // Some exporters put the batch and the channels before the spatial sizes.
  const size_t given = node.IntsOr("output_shape", {}).size();
  const size_t skipped = given == rank + 2 ? 2 : 0;
  const Ints output_shape = ReadList(node, "output_shape", skipped + rank, 0);

  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    const Dim full = (x[axis + 2] - 1) * stride + spans[axis];
    if (given > 0) {
      window.output.emplace_back(output_shape[skipped + axis]);
      SplitPadding(window, axis, full + extra[axis] - window.output[axis], auto_pad);
      window.pads_end[axis] = full - window.pads_begin[axis] - window.output[axis];
      continue;
    }
    if (IsSame(auto_pad)) SplitPadding(window, axis, spans[axis] + extra[axis] - stride, auto_pad);
    window.pads_end[axis] = window.pads_end[axis] - extra[axis];
    window.output.push_back(full - window.pads_begin[axis] - window.pads_end[axis]);
    if (ProvablyLess(window.output[axis], 0)) {
      throw InvalidArgument("the pads leave a size of {} along axis {}",
                            ToString(window.output[axis]), axis + 2);
    }
  }
  return std::move(window);
}

Window PoolWindow(const Node& node, const Dims& x) {
  if (node.IntsOr("kernel_shape", {}).empty()) throw InvalidArgument("'kernel_shape' is empty");
  Window window = SlidingWindow(node, x, Dims(x.size()), /*pools=*/true);
  for (size_t axis = 0; axis < window.kernel.size() && CountsOverhang(node); ++axis) {
    const Dim needed = (window.kernel[axis] - 1) * window.dilations[axis] + 1 - x[axis + 2] -
                       window.pads_begin[axis];
    if (needed.IsNumber()) window.pads_end[axis] = Max(window.pads_end[axis], needed);
  }
  return window;
}

bool LastWindowMayStartInPadding(const Node& node) {
  if (!node.op().name.ends_with("Pool") || node.IntOr("ceil_mode", 0) == 0) {
    return false;
  }
  const Ints kernel = node.IntsOr("kernel_shape", {});
  Ints strides = node.IntsOr("strides", {});
  Ints pads = node.IntsOr("pads", {});
  strides.resize(kernel.size(), 1);
  pads.resize(2 * kernel.size(), 0);
  for (size_t i = 0; i < kernel.size(); ++i) {
    if (strides[i] > kernel[i] - pads[kernel.size() + i]) return true;
  }
  return node.FindAttr("auto_pad") && node.String("auto_pad") != "NOTSET";
}

}  // namespace tenon
