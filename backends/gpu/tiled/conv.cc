// Conv, tenon.FusedConv and ConvTranspose. Each group is a product whose rows are pixels, whose
// columns are output channels, and whose depth is taps by input channels; the left factor is
// gathered from the image as it is read. A group with few channels gets a thread for each result.
//
// Along an axis of a transposed convolution, only every stride-th tap reaches a given output. The
// outputs are therefore sorted into phases by their remainder, each a product of its own:
//   output = position * stride + phase,   tap = (phase + pad) % stride + step * stride

#include <algorithm>

#include "backends/gpu/tiled/tiled_kernels.h"
#include "backends/gpu/tiled/tiled_product.h"
#include "backends/gpu/tiled/windows.h"
#include "eval/indexing.h"

namespace tenon::gpu {
namespace {

class ConvWriter {
 public:
  ConvWriter(const KernelRequest& request, const Epilogue& epilogue)
      : request_(request),
        epilogue_(epilogue),
        conv_(ReadConv(request)),
        window_(request,
                [&](const Dims& x) {
                  return (conv_.transposed ? ConvTransposeWindow : ConvWindow)(
                      request.node, x, ToDims(request.inputs[ConvProblem::kWeights].shape));
                }),
        x_(request.inputs[ConvProblem::kInput]),
        w_(request.inputs[ConvProblem::kWeights]),
        y_(request.outputs[0]),
        writer_(IsDirect() ? "direct_conv" : "conv", request) {
    for (size_t axis = 0; axis < window_.kernel.size(); ++axis) {
      // Unequal phases would spoil the product, so a dilated axis has one.
      const bool phased = conv_.transposed && window_.dilations[axis] == 1;
      phases_.push_back(phased ? window_.strides[axis] : 1);
      positions_.push_back(CeilDiv(window_.output[axis], phases_[axis]));
      steps_.push_back(CeilDiv(window_.kernel[axis], phases_[axis]));
    }
  }

  KernelSource Write() { return IsDirect() ? Direct() : AsProduct(); }

 private:
  // Which product a result belongs to, and where in its image it is.
  struct Place {
    Index batch;
    Index group;
    Indices phase;
    Indices position;
  };

  // A tile has 16 columns at least, and nothing to share if the depth is short.
  bool IsDirect() const {
    constexpr int64_t kMostOutputs = 4, kMostInputs = 16;
    return conv_.outputs <= kMostOutputs && conv_.inputs <= kMostInputs;
  }

  KernelSource Direct() {
    return ForEachRun(writer_, y_, [&](const PixelRun& run) {
      Place place = {run.batch, 0, {}, {}};
      for (size_t axis = 0; axis < phases_.size(); ++axis) {
        place.phase.push_back(run.position[axis] % phases_[axis]);
        place.position.push_back(run.position[axis] / phases_[axis]);
      }
      writer_.Line("float sums[{}] = {{0.0f}};", run.lanes);
      ForEachTap(writer_, steps_, [&](const Indices& step) {
        Loop(writer_, conv_.inputs, 1, [&](const Index& input) {
          writer_.ForLanes(run.lanes, [&](const Index& lane) {
            const Index channel = run.first_channel + lane;
            place.group = channel / conv_.outputs;
            const std::string x = ReadImage(place, step, input);
            const std::string w = ReadWeight(place, step, input, channel % conv_.outputs);
            writer_.Line("sums[{}] += {} * {};", lane.text(), x, w);
          });
        });
      });
      writer_.ForLanes(run.lanes, [&](const Index& lane) {
        Finish(ImageAt(run.batch, run.first_channel + lane, run.position),
               Format("sums[{}]", lane.text()));
      });
    });
  }

  KernelSource AsProduct() {
    const int64_t phases = ElementCount(phases_), inputs = conv_.inputs;
    const Size pixels = positions_.product(), rows = SizeOf(x_, 0) * pixels;
    const int64_t depth = ElementCount(steps_) * inputs;
    const auto place_of = [&](const Index& product, const Index& row) -> Place {
      return {row / pixels, product / phases, Unflatten(product % phases, phases_),
              Unflatten(row % pixels, positions_)};
    };
    const auto image = [&](const Index& product, const Index& row, const Index& k) {
      return ReadImage(place_of(product, row), Unflatten(k / inputs, steps_), k % inputs);
    };
    const auto weights = [&](const Index& product, const Index& column, const Index& k) {
      return ReadWeight(place_of(product, 0), Unflatten(k / inputs, steps_), k % inputs, column);
    };
    const auto write = [&](const Index& product, const Index& row, const Index& column,
                           const std::string& sum) {
      const Place place = place_of(product, row);
      Bounds bounds(writer_);
      Indices pixel;
      for (size_t axis = 0; axis < phases_.size(); ++axis) {
        pixel.push_back(bounds.Inside(place.position[axis] * phases_[axis] + place.phase[axis],
                                      window_.output[axis]));
      }
      bounds.If(
          [&] { Finish(ImageAt(place.batch, place.group * conv_.outputs + column, pixel), sum); });
    };

    // Pixels are read or written as vectors only if every lane is in range.
    const bool whole_phases = pixels * phases == window_.output.product();
    const int64_t pixel_lanes = phases == 1 ? LanesFor(positions_.back()) : 1;
    const bool pointwise = depth == inputs && window_.input == window_.output;
    const bool reads_channels = HasAdjacentChannels(x_), writes_channels = HasAdjacentChannels(y_);
    const int64_t read_lanes = reads_channels ? LanesFor(inputs) : pointwise ? pixel_lanes : 1;
    const int64_t write_lanes = writes_channels ? LanesFor(conv_.outputs) : pixel_lanes;
    const bool packed = w_.contents.defined();
    return WriteProduct(
        writer_, conv_.groups * phases, {image, rows, depth, reads_channels, read_lanes},
        {weights, conv_.outputs, depth, !packed, packed ? LanesFor(conv_.outputs) : 1},
        {write, !writes_channels, whole_phases ? write_lanes : 1});
  }

  Indices TapAt(Bounds& bounds, const Indices& phase, const Indices& step) const {
    Indices tap;
    for (size_t axis = 0; axis < step.size(); ++axis) {
      const int64_t phases = phases_[axis];
      const Index first =
          (phase[axis] + (window_.pads_begin[axis].value() % phases + phases)) % phases;
      tap.push_back(bounds.Inside(step[axis] * phases + first, window_.kernel[axis]));
    }
    return tap;
  }

  // The pixel i for which output = i * stride + tap * dilation - pad, if there is one.
  Indices SourceOf(Bounds& bounds, const Place& place, const Indices& step) const {
    TapAt(bounds, place.phase, step);
    Indices pixel;
    for (size_t axis = 0; axis < step.size(); ++axis) {
      const int64_t stride = window_.strides[axis], pad = window_.pads_begin[axis].value();
      const bool phased = phases_[axis] > 1;
      const Index scaled = phased
                               ? place.phase[axis] + pad
                               : place.position[axis] + pad - step[axis] * window_.dilations[axis];
      // Only what is not negative may be divided.
      const int64_t lift = CeilDiv(std::max<int64_t>(-scaled.lowest().value(), 0), stride);
      const Index lifted = scaled + lift * stride;
      if (!phased) bounds.Inside(lifted % stride, 1);
      const Index rest = phased ? place.position[axis] - step[axis] : 0;
      pixel.push_back(bounds.Inside(lifted / stride - lift + rest, window_.input[axis]));
    }
    return pixel;
  }

  std::string ReadImage(const Place& place, const Indices& step, const Index& input) {
    Bounds bounds(writer_);
    const Indices pixel = conv_.transposed ? SourceOf(bounds, place, step)
                                           : PixelUnder(bounds, window_, place.position, step);
    const Index offset =
        OffsetOf(x_, ImageAt(place.batch, place.group * conv_.inputs + input, pixel));
    return bounds.Read([&] { return writer_.Read(writer_.Input(ConvProblem::kInput), offset); });
  }

  std::string ReadWeight(const Place& place, const Indices& step, const Index& input,
                         const Index& output) {
    Bounds bounds(writer_);
    const Indices tap = TapAt(bounds, place.phase, step);
    const Index channel = place.group * conv_.outputs + output;
    return bounds.Read([&] {
      if (w_.contents.defined()) {
        const Index row = Flatten(tap, window_.kernel) * conv_.inputs + input;
        return writer_.Read(PackedWeights(), row * y_.shape[1] + channel);
      }
      const Indices at = conv_.transposed ? ImageAt(place.group * conv_.inputs + input, output, tap)
                                          : ImageAt(channel, input, tap);
      return writer_.Read(writer_.Input(ConvProblem::kWeights), OffsetOf(w_, at));
    });
  }

  // [taps, inputs, groups, outputs].
  Pointer PackedWeights() {
    const Ints shape = {conv_.groups, w_.shape[0] / conv_.groups, w_.shape[1],
                        ElementCount(window_.kernel)};
    const Ints order = conv_.transposed ? Ints{3, 1, 0, 2} : Ints{3, 2, 0, 1};
    const std::string format =
        conv_.transposed ? Format("transposed taps, {} groups", conv_.groups) : "taps";
    return writer_.Packed("weights", w_.dtype, ConvProblem::kWeights, format,
                          [=, w = w_.contents] { return Transposed(w.Reshaped(shape), order); });
  }

  void Finish(const Indices& at, std::string value) {
    const auto add = [&](size_t operand, const Indices& from) {
      value +=
          " + " + writer_.Read(writer_.Input(operand), OffsetOf(request_.inputs[operand], from));
    };
    if (conv_.has_bias) add(ConvProblem::kBias, {at[1]});
    if (conv_.has_residual) add(ConvProblem::kResidual, at);
    epilogue_(writer_, at, Activate(writer_, conv_.activation, writer_.Define("float", value)));
  }

  const KernelRequest& request_;
  const Epilogue& epilogue_;
  ConvProblem conv_;
  SizedWindow window_;
  const TensorSpec &x_, &w_, &y_;
  KernelWriter writer_;
  // By spatial axis: the number of phases, and the outputs and the taps of each.
  Ints phases_, steps_;
  Sizes positions_;
};

GeneratedKernel GenerateConv(const KernelRequest& request, const Epilogue& epilogue) {
  return {{ConvWriter(request, epilogue).Write()}};
}

}  // namespace

void AddConvKernels(GeneratorTable& table) {
  table["Conv"] = table["tenon.FusedConv"] = table["ConvTranspose"] = {
      .generate = GenerateConv, .convention = InAnyLayout, .takes_epilogue = true};
}

}  // namespace tenon::gpu
