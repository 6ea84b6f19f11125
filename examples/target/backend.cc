// Runs the chip's operator. A real backend would queue work on its device; this one has plain
// loops.
#include <algorithm>

#include "npu.h"

namespace npu {
namespace {

using tenon::Ints;

// One convolution at one set of sizes. Shapes are [batch or filter, channel, row, column].
struct Convolution {
  Ints x, w, y, pads, strides;
  int64_t group;
  bool relu;

  // The window at (row, column) of `image`, which starts at its group's first channel.
  float Dot(const float* image, const float* filter, int64_t row, int64_t column) const {
    const int64_t top = row * strides[0] - pads[0], left = column * strides[1] - pads[1];
    float sum = 0;
    for (int64_t c = 0; c < w[1]; ++c) {
      for (int64_t i = std::max<int64_t>(0, -top); i < std::min(w[2], x[2] - top); ++i) {
        for (int64_t j = std::max<int64_t>(0, -left); j < std::min(w[3], x[3] - left); ++j)
          sum += image[(c * x[2] + top + i) * x[3] + left + j] * filter[(c * w[2] + i) * w[3] + j];
      }
    }
    return sum;
  }

  void operator()(const tenon::Buffers& buffers) const {
    const float* bias = buffers.In(2);
    float* out = buffers.Out();
    for (int64_t plane = 0; plane < y[0] * y[1]; ++plane) {
      const int64_t n = plane / y[1], m = plane % y[1], first_channel = m / (y[1] / group) * w[1];
      const float* image = buffers.In(0) + (n * x[1] + first_channel) * x[2] * x[3];
      const float* filter = buffers.In(1) + m * w[1] * w[2] * w[3];
      for (int64_t at = 0; at < y[2] * y[3]; ++at) {
        const float sum = Dot(image, filter, at / y[3], at % y[3]) + (bias ? bias[m] : 0);
        *out++ = relu && sum < 0 ? 0 : sum;
      }
    }
  }
};

class Backend : public tenon::Backend {
 public:
  std::string_view name() const override { return "npu"; }

  // What it refuses runs on the host, and is reported with this reason.
  tenon::Verdict Supports(const tenon::Node& node) const override {
    if (node.Is(kConvAct) && node.input(0)->dtype() == tenon::DType::kFloat32) return true;
    return tenon::Verdict::No("the chip only convolves float32");
  }

  tenon::Kernel MakeKernel(const tenon::KernelRequest& request) const override {
    const tenon::Node& node = request.node;
    return tenon::Kernel::Running(Convolution{request.inputs[0].shape, request.inputs[1].shape,
                                              request.outputs[0].shape, node.Attr("pads").AsInts(),
                                              node.Attr("strides").AsInts(), node.Int("group"),
                                              node.Int("relu") != 0});
  }
};

}  // namespace

std::shared_ptr<const tenon::Backend> MakeBackend(const tenon::Job& /*job*/) {
  return std::make_shared<Backend>();
}

}  // namespace npu
