#include "backends/gpu/cuda/trial.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <set>

#include "support/make_error.h"

namespace tenon::cuda {
namespace {

// Bytes that are a large, finite number in every float type. Results and scratch space start so.
constexpr uint8_t kUnwritten = 0x7b;
// A short kernel is repeated until a graph lasts about this long, which hides the graph's launch.
constexpr float kMicrosecondsPerRound = 200;
constexpr int kMostRepeats = 16, kRounds = 3;

// Floats in [-1, 1], booleans of both kinds, and integers that are safe as indices and divisors.
Tensor Seeded(const TensorSpec& spec, size_t seed) {
  if (IsInteger(spec.dtype)) return Tensor::Full(spec.dtype, spec.shape, 1);
  std::minstd_rand random(seed + 1);
  std::vector<double> values(spec.size());
  for (double& value : values) {
    value = 2.0 * static_cast<double>(random()) / std::minstd_rand::max() - 1;
    if (spec.dtype == DType::kBool) value = value > 0 ? 1 : 0;
  }
  return Tensor::FromDoubles(spec.dtype, spec.shape, values);
}

// Sums in another order pass, and a rounding or two of the result. TF32 for float32 does not.
double Tolerance(DType dtype) { return IsFloat(dtype) ? std::max(1e-4, 8 * Epsilon(dtype)) : 0; }

// The first element that is off by more than the tolerance, relative to itself and its peers.
std::optional<std::string> Difference(const Tensor& result, const Tensor& expected,
                                      double tolerance) {
  const std::vector<double> got = result.ToDoubles(), wanted = expected.ToDoubles();
  double squares = 0;
  for (const double value : wanted) squares += std::isfinite(value) ? value * value : 0;
  const double typical = std::sqrt(squares / static_cast<double>(wanted.size()));
  for (size_t i = 0; i < got.size(); ++i) {
    const double a = got[i], b = wanted[i];
    const bool agrees = std::isfinite(b) ? std::abs(a - b) <= tolerance * (std::abs(b) + typical)
                                         : a == b || (std::isnan(a) && std::isnan(b));
    if (!agrees) return Format("element {} is {:g}, not {:g}", i, a, b);
  }
  return std::nullopt;
}

bool IsFreeFloat(const TensorSpec& spec) { return IsFloat(spec.dtype) && !spec.contents.defined(); }

}  // namespace

Trial::Trial(const std::shared_ptr<const Context>& context, const KernelRequest& request,
             const Kernel& reference, const std::vector<size_t>& masks, bool allows_tf32)
    : context_(*context),
      request_(request),
      // TF32 has float16's digits.
      precision_(allows_tf32 && request.inputs[0].dtype == DType::kFloat32
                     ? DType::kFloat16
                     : request.inputs[0].dtype),
      stream_(context, nullptr) {
  samples_.emplace_back();
  for (const TensorSpec& spec : request.inputs) {
    std::vector<const std::byte*>& inputs = samples_[0].inputs;
    if (!spec.present()) {
      inputs.push_back(nullptr);
    } else {
      inputs.push_back(
          Upload(spec.contents.defined() ? spec.contents : Seeded(spec, inputs.size())));
    }
  }
  for (const TensorSpec& spec : request.outputs) {
    outputs_.push_back(spec.present() ? Allocate(spec.byte_size()) : nullptr);
  }
  fault_ = Allocate(sizeof(int32_t));

  const auto free = std::ranges::find_if(request.inputs, IsFreeFloat);
  if (free != request.inputs.end()) {
    AddExtreme(free - request.inputs.begin(), "NaN",
               Tensor::Full(free->dtype, free->shape, std::numeric_limits<double>::quiet_NaN()));
  }
  for (const size_t mask : masks) HideKeys(mask);
  for (Sample& sample : samples_) {
    const Buffers buffers = BuffersFor(reference, sample);
    sample.expected = Results(reference.bind(buffers));
  }
}

std::byte* Trial::Allocate(size_t bytes) {
  return memory_.emplace_back(context_.Allocate(bytes)).get();
}

const std::byte* Trial::Upload(const Tensor& tensor) {
  std::byte* const memory = Allocate(tensor.byte_size());
  stream_.Upload(memory, tensor.bytes(), tensor.byte_size());
  return memory;
}

void Trial::AddExtreme(size_t input, const std::string& description, const Tensor& operand) {
  Sample sample = {Format("where operand {} is {}, ", input, description), samples_[0].inputs};
  sample.inputs[input] = Upload(operand);
  samples_.push_back(std::move(sample));
}

// Where every key is hidden, or whole blocks of them, a library may overflow, give 0 for NaN, or
// keep scores that round away.
void Trial::HideKeys(size_t mask) {
  const TensorSpec& spec = request_.inputs[mask];
  const int64_t keys = spec.shape.empty() ? 1 : spec.shape.back();
  const std::set<double> hiding =
      spec.dtype == DType::kBool
          ? std::set<double>{0, 1}
          : std::set{-std::numeric_limits<double>::infinity(), Lowest(spec.dtype)};
  for (const double value : hiding) {
    for (const bool shows_last : {false, true}) {
      std::vector<double> values(spec.size(), value);
      for (int64_t last = keys - 1; shows_last && last < spec.size(); last += keys) {
        values[last] = value == 0 ? 1 : 0;
      }
      AddExtreme(mask, Format("{:g}{}", value, shows_last ? " but for the last key" : ""),
                 Tensor::FromDoubles(spec.dtype, spec.shape, values));
    }
  }
}

Buffers Trial::BuffersFor(const Kernel& kernel, const Sample& sample) {
  if (kernel.scratch_bytes > scratch_bytes_) {
    stream_.Wait();
    scratch_ = context_.Allocate(kernel.scratch_bytes);
    scratch_bytes_ = kernel.scratch_bytes;
  }
  stream_.Fill(scratch_.get(), kUnwritten, kernel.scratch_bytes);
  Buffers buffers = {sample.inputs, outputs_, kernel.scratch_bytes > 0 ? scratch_.get() : nullptr,
                     &stream_, fault_};
  for (const size_t unread : kernel.unread_inputs) buffers.inputs[unread] = nullptr;
  return buffers;
}

std::vector<Tensor> Trial::Results(const Launch& run) {
  std::vector<Tensor> results(outputs_.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (outputs_[i]) stream_.Fill(outputs_[i], kUnwritten, request_.outputs[i].byte_size());
  }
  run();
  for (size_t i = 0; i < results.size(); ++i) {
    if (!outputs_[i]) continue;
    results[i] = Tensor::Allocate(request_.outputs[i].dtype, request_.outputs[i].shape);
    stream_.Download(results[i].mutable_bytes(), outputs_[i], results[i].byte_size());
  }
  return results;
}

float Trial::Time(const Kernel& kernel) {
  const Buffers buffers = BuffersFor(kernel, samples_[0]);
  const Launch launch = kernel.bind(buffers);
  // The first run compiles and loads code, which a capture does not allow.
  launch();
  stream_.Wait();
  const float alone = stream_.Time(launch);
  if (alone > kMicrosecondsPerRound) return std::min(alone, stream_.Time(launch));

  const int repeats = static_cast<int>(
      std::ceil(kMicrosecondsPerRound / std::max(alone, kMicrosecondsPerRound / kMostRepeats)));
  const Launch graph = stream_.Capture([&] {
    for (int i = 0; i < repeats; ++i) launch();
  });
  float best = std::numeric_limits<float>::infinity();
  for (int round = 0; round < kRounds; ++round) {
    // The first of the two keeps the device busy while the host queues the second.
    graph();
    best = std::min(best, stream_.Time(graph));
  }
  return best / static_cast<float>(repeats);
}

std::optional<Trial::Mismatch> Trial::Check(const Kernel& kernel) {
  for (const Sample& sample : samples_) {
    const Buffers buffers = BuffersFor(kernel, sample);
    const Launch launch = kernel.bind(buffers);
    const std::vector<Tensor> results = Results(stream_.Capture(launch));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].defined()) continue;
      const double tolerance = std::max(Tolerance(precision_), Tolerance(results[i].dtype()));
      if (const auto difference = Difference(results[i], sample.expected[i], tolerance)) {
        return Mismatch{sample.extreme + *difference, !sample.extreme.empty()};
      }
    }
  }
  return std::nullopt;
}

bool Trial::DeviceWorks() {
  const Context::Scope scope(context_);
  return context_.driver().cuStreamSynchronize(CudaStream::HandleOf(stream_)) == CUDA_SUCCESS;
}

}  // namespace tenon::cuda
