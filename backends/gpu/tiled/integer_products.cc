// MatMulInteger and ConvInteger; and QLinearMatMul and QLinearConv, which round those sums to
// levels.

#include <utility>

#include "backends/gpu/tiled/integer_tiles.h"
#include "backends/gpu/tiled/tiled_kernels.h"
#include "backends/gpu/tiled/windows.h"

namespace tenon::gpu {
namespace {

// The places of the operands that only the QLinear operators have.
constexpr size_t kInputScale = 1, kWeightScale = 4, kResultScale = 6, kResultZero = 7, kBias = 8;

class IntegerWriter {
 public:
  IntegerWriter(const KernelRequest& request, const Epilogue& epilogue)
      : request_(request),
        epilogue_(epilogue),
        y_(request.outputs[0]),
        rounds_(request.Has(kResultScale)),
        weights_(rounds_ ? 3 : 1),
        weight_zero_(rounds_ ? 5 : 3),
        writer_("integer_product", request) {}

  // A vector counts as a matrix of one row on the left, and of one column on the right.
  KernelSource MatMul() {
    const TensorSpec &a = request_.inputs[kInput], &b = request_.inputs[weights_];
    const bool b_is_vector = b.rank() == 1;
    const Size columns = b_is_vector ? 1 : SizesOf(b).back();
    Sizes leading = SizesOf(y_);
    if (!b_is_vector) leading.pop_back();
    if (a.rank() == 1) leading.emplace_back(1);
    // With one matrix b, all of a's leading axes are rows.
    const Size rows = b.rank() <= 2 ? leading.product() : leading.back();
    const auto at = [&](const Index& batch, const Index& row, const Index& last) {
      Indices place = Unflatten(batch * rows + row, leading);
      place.push_back(last);
      return place;
    };
    const auto of_row = [&](size_t operand, const Index& batch, const Index& row) {
      const Indices place = at(batch, row, 0);
      const bool is_list = request_.Has(operand) && request_.inputs[operand].rank() == 1;
      return Read(operand, is_list ? Indices{place.end()[-2]} : place);
    };
    const auto read_b = [&](const Index& batch, const Index& column, const Index& k) {
      if (b_is_vector) return Read(weights_, {k});
      Indices place = at(batch, 0, column);
      place.end()[-2] = k;
      return Read(weights_, place);
    };
    const LevelFactor left = {[&](const Index& batch, const Index& row, const Index& k) {
                                return Read(kInput, at(batch, row, k));
                              },
                              std::bind_front(of_row, kInputZero), a.dtype, rows,
                              /*along_depth=*/true};
    const LevelFactor right = {read_b,
                               [&](const Index& batch, const Index& column) {
                                 return Read(weight_zero_, at(batch, 0, column));
                               },
                               b.dtype, columns, /*along_depth=*/b_is_vector};
    const auto write = [&](const Index& batch, const Index& row, const Index& column,
                           std::string sum) {
      if (rounds_) {
        const std::string scale = of_row(kInputScale, batch, row);
        sum = Rounded(sum, scale, Read(kWeightScale, at(batch, 0, column)));
      }
      epilogue_(writer_, Unflatten((batch * rows + row) * columns + column, SizesOf(y_)), sum);
    };
    return WriteIntegerProduct(writer_, leading.product() / rows, SizesOf(a).back(), left, right,
                               write);
  }

  // Each group is a product whose rows are output channels, and whose columns are pixels.
  KernelSource Conv() {
    const TensorSpec &x = request_.inputs[kInput], &w = request_.inputs[weights_];
    const SizedWindow window(request_, [&](const Dims& shape) {
      return ConvWindow(request_.node, shape, ToDims(w.shape));
    });
    const int64_t groups = request_.node.Int("group"), outputs = w.shape[0] / groups;
    const int64_t inputs = w.shape[1], taps = ElementCount(window.kernel);
    const Size pixels = window.output.product();
    const auto read_weight = [&](const Index& group, const Index& output, const Index& k) {
      return writer_.Read(writer_.Input(weights_),
                          (group * outputs + output) * (inputs * taps) + k);
    };
    const auto weight_zero = [&](const Index& group, const Index& output) {
      return Read(weight_zero_, {group * outputs + output});
    };
    // The padding is the zero point.
    const auto read_image = [&](const Index& group, const Index& column, const Index& k) {
      Bounds bounds(writer_);
      const Indices pixel = PixelUnder(bounds, window, Unflatten(column % pixels, window.output),
                                       Unflatten(k % taps, window.kernel));
      const Index offset = OffsetOf(x, ImageAt(column / pixels, group * inputs + k / taps, pixel));
      const std::string level =
          bounds.Read([&] { return writer_.Read(writer_.Input(kInput), offset); });
      return writer_.Let("int",
                         Format("{} ? {} : {}", bounds.condition(), level, Read(kInputZero, {})));
    };
    const auto write = [&](const Index& group, const Index& output, const Index& column,
                           std::string sum) {
      const Index channel = group * outputs + output;
      if (rounds_) {
        sum = Format("(i64){} + {}", sum, Read(kBias, {channel}));
        const std::string scale = Read(kInputScale, {});
        sum = Rounded(sum, scale, Read(kWeightScale, {channel}));
      }
      epilogue_(writer_,
                ImageAt(column / pixels, channel, Unflatten(column % pixels, window.output)), sum);
    };
    return WriteIntegerProduct(
        writer_, groups, inputs * taps,
        {read_weight, weight_zero, w.dtype, outputs, /*along_depth=*/true},
        {read_image, [&](const Index&, const Index&) { return Read(kInputZero, {}); }, x.dtype,
         SizeOf(x, 0) * pixels, /*along_depth=*/false},
        write);
  }

 private:
  static constexpr size_t kInput = 0, kInputZero = 2;

  // With broadcasting; 0 for an operand that is left out.
  std::string Read(size_t operand, const Indices& at) {
    if (!request_.Has(operand)) return "0";
    const TensorSpec& spec = request_.inputs[operand];
    const bool is_single = CountOf(spec) == 1 || std::cmp_greater(spec.rank(), at.size());
    return writer_.Read(writer_.Input(operand),
                        is_single ? 0 : OffsetOf(spec, BroadcastTo(SizesOf(spec), at)));
  }

  // Ties go to even. The scales are combined in float32, as other runtimes do.
  std::string Rounded(const std::string& sum, const std::string& input_scale,
                      const std::string& weight_scale) {
    const std::string scale = Read(kResultScale, {}), zero = Read(kResultZero, {});
    return writer_.Define(
        ValueType(y_.dtype),
        Format("fmin(fmax(rint((float)({}) * ({} * {} / {})) + {}, {}), {})", sum, input_scale,
               weight_scale, scale, zero, Literal(static_cast<float>(Lowest(y_.dtype))),
               Literal(static_cast<float>(Highest(y_.dtype)))));
  }

  const KernelRequest& request_;
  const Epilogue& epilogue_;
  const TensorSpec& y_;
  bool rounds_;
  size_t weights_, weight_zero_;
  KernelWriter writer_;
};

GeneratorDef Writing(KernelSource (IntegerWriter::*write)()) {
  const auto generate = [=](const KernelRequest& request, const Epilogue& epilogue) {
    IntegerWriter writer(request, epilogue);
    return GeneratedKernel{{(writer.*write)()}};
  };
  return {.generate = generate, .takes_epilogue = true};
}

}  // namespace

void AddIntegerProductKernels(GeneratorTable& table) {
  table["MatMulInteger"] = table["QLinearMatMul"] = Writing(&IntegerWriter::MatMul);
  table["ConvInteger"] = table["QLinearConv"] = Writing(&IntegerWriter::Conv);
}

}  // namespace tenon::gpu
