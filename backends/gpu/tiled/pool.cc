// MaxPool, AveragePool and LpPool, with a thread for a few channels of each result.

#include <algorithm>
#include <utility>

#include "backends/gpu/tiled/tiled_kernels.h"
#include "backends/gpu/tiled/windows.h"

namespace tenon::gpu {
namespace {

class PoolWriter {
 public:
  PoolWriter(const KernelRequest& request, const Epilogue& epilogue)
      : request_(request),
        epilogue_(epilogue),
        node_(request.node),
        x_(request.inputs[0]),
        window_(request, [&](const Dims& x) { return PoolWindow(node_, x); }),
        writer_("pool", request) {}

  KernelSource Write() {
    return ForEachRun(writer_, request_.outputs[0], [&](const PixelRun& run) {
      if (node_.Is("MaxPool")) return Max(run);
      node_.Is("LpPool") ? Norm(run) : Average(run);
    });
  }

 private:
  using Visit =
      std::function<void(const std::string& lane, const std::string& x, const Indices& at)>;

  // Visits the elements of each window in row-major order. Padding is skipped.
  void Sweep(const PixelRun& run, const Visit& visit) {
    ForEachTap(writer_, window_.kernel, [&](const Indices& tap) {
      Bounds bounds(writer_);
      const Indices pixel = PixelUnder(bounds, window_, run.position, tap);
      bounds.If([&] {
        writer_.ForLanes(run.lanes, [&](const Index& lane) {
          const Indices at = ImageAt(run.batch, run.first_channel + lane, pixel);
          visit(lane.text(), writer_.Read(writer_.Input(0), OffsetOf(x_, at)), at);
        });
      });
    });
  }

  // `result` is given the lane's name.
  void Finish(const PixelRun& run, const std::function<std::string(const std::string&)>& result) {
    writer_.ForLanes(run.lanes, [&](const Index& lane) {
      epilogue_(writer_, ImageAt(run.batch, run.first_channel + lane, run.position),
                writer_.Define(ValueType(x_.dtype), result(lane.text())));
    });
  }

  // The first of equal maxima wins, and a NaN loses to any number.
  void Max(const PixelRun& run) {
    const bool gives_places = request_.outputs.size() > 1 && request_.outputs[1].present();
    const std::string lowest = Literal(Tensor::Scalar(x_.dtype, Lowest(x_.dtype)), 0);
    writer_.Line("{} best[{}];", ValueType(x_.dtype), run.lanes);
    writer_.Line("{} place[{}];", gives_places ? "i64" : "int", run.lanes);
    writer_.ForLanes(run.lanes, [&](const Index& lane) {
      writer_.Line("best[{0}] = {1}, place[{0}] = -1;", lane.text(), lowest);
    });
    Sweep(run, [&](const std::string& lane, const std::string& x, const Indices& at) {
      writer_.Line(
          "if (place[{0}] < 0 || {1} > best[{0}] || isnan((float)best[{0}])) "
          "best[{0}] = {1}, place[{0}] = {2};",
          lane, x, gives_places ? PlaceOf(at).text() : "0");
    });
    Finish(run, [](const std::string& lane) { return Format("best[{}]", lane); });
    if (!gives_places) return;
    writer_.ForLanes(run.lanes, [&](const Index& lane) {
      const Indices at = ImageAt(run.batch, run.first_channel + lane, run.position);
      writer_.Write(writer_.Output(1), OffsetOf(request_.outputs[1], at),
                    Format("place[{}]", lane.text()));
    });
  }

  Index PlaceOf(Indices at) const {
    Sizes shape = SizesOf(x_);
    if (node_.Int("storage_order") == 1) {
      std::reverse(at.begin() + 2, at.end());
      std::reverse(shape.begin() + 2, shape.end());
    }
    return Flatten(at, shape);
  }

  void SumUp(const PixelRun& run, const std::function<std::string(const std::string&)>& term) {
    writer_.Line("float sums[{}] = {{0.0f}};", run.lanes);
    Sweep(run, [&](const std::string& lane, const std::string& x, const Indices& /*at*/) {
      writer_.Line("sums[{}] += {};", lane, term(x));
    });
  }

  void Average(const PixelRun& run) {
    SizedWindow counted = window_;
    if (node_.Int("count_include_pad") != 0) {
      for (size_t axis = 0; axis < counted.input.size(); ++axis) {
        counted.input[axis] = counted.input[axis] + std::exchange(counted.pads_begin[axis], 0) +
                              counted.pads_end[axis];
      }
    }
    writer_.Line("int count = 0;");
    ForEachTap(writer_, counted.kernel, [&](const Indices& tap) {
      Bounds bounds(writer_);
      PixelUnder(bounds, counted, run.position, tap);
      writer_.Line("count += {};", bounds.condition());
    });
    SumUp(run, std::identity());
    Finish(run, [](const std::string& lane) { return Format("sums[{}] / max(count, 1)", lane); });
  }

  void Norm(const PixelRun& run) {
    const auto p = static_cast<float>(node_.Int("p"));
    SumUp(run, [&](const std::string& x) {
      return p == 2 ? Format("{0} * {0}", x) : Format("pow(fabs({}), {})", x, Literal(p));
    });
    Finish(run, [&](const std::string& lane) {
      return p == 2 ? Format("sqrt(sums[{}])", lane)
                    : Format("pow(sums[{}], {})", lane, Literal(1 / p));
    });
  }

  const KernelRequest& request_;
  const Epilogue& epilogue_;
  const Node& node_;
  const TensorSpec& x_;
  SizedWindow window_;
  KernelWriter writer_;
};

GeneratedKernel GeneratePool(const KernelRequest& request, const Epilogue& epilogue) {
  return {{PoolWriter(request, epilogue).Write()}};
}

}  // namespace

void AddPoolKernels(GeneratorTable& table) {
  table["MaxPool"] = table["AveragePool"] = table["LpPool"] = {
      .generate = GeneratePool, .convention = InAnyLayout, .takes_epilogue = true};
}

}  // namespace tenon::gpu
