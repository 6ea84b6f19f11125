#include "backends/gpu/codegen/sweep.h"

#include <algorithm>

#include "backends/gpu/codegen/forms.h"

namespace tenon::gpu {
namespace {

constexpr int64_t kWarp = 32, kGroupSize = 128;
// Each sweep brings a parameter of its own.
constexpr size_t kMaxSweepsPerLaunch = 16;
// Eight floats make a sector, which is the least that a GPU fetches.
constexpr int64_t kMaxRunsPerWarp = 8;

int64_t LanesOf(const Sweep& sweep) {
  const Size run = sweep.read_stride != 1 ? sweep.read_stride : CountOf(sweep.over);
  return IsFloat(sweep.over.dtype) && run.IsMultipleOf(KernelWriter::kLanes) ? KernelWriter::kLanes
                                                                             : 1;
}

// Of the first of a thread's elements.
Index FirstPosition(const Sweep& sweep, const Index& thread) {
  const int64_t lanes = LanesOf(sweep);
  const Size& run = sweep.read_stride;
  if (run == 1) return thread * lanes;
  int64_t runs = kMaxRunsPerWarp;
  while (!(CountOf(sweep.over) / run).IsMultipleOf(runs) && runs > 1) --runs;
  const Index along = thread / runs % (run / lanes), band = thread / (runs * run / lanes);
  return (band * runs + thread % runs) * run + along * lanes;
}

KernelSource WriteLaunch(KernelWriter& writer, std::span<const Sweep> sweeps) {
  int64_t threads = 1;
  for (const Sweep& sweep : sweeps) threads = std::max(threads, sweep.over.size() / LanesOf(sweep));
  const bool fixed =
      std::ranges::all_of(sweeps, [](const Sweep& sweep) { return CountOf(sweep.over).fixed(); });
  const int64_t group_size =
      fixed ? std::min(kGroupSize, CeilDiv(threads, kWarp) * kWarp) : kGroupSize;
  writer.Line("const {0} thread = ({0})GROUP_ID(0) * {1} + LOCAL_ID(0);", writer.index_type(),
              group_size);
  for (const Sweep& sweep : sweeps) {
    const int64_t lanes = LanesOf(sweep);
    const Size count = CountOf(sweep.over) / lanes;
    if (count == 0) continue;
    writer.Open("if (thread < {})", count);
    writer.ForLanes(lanes, [&](const Index& lane) {
      sweep.visit(
          writer,
          CoordinatesOf(sweep.over, FirstPosition(sweep, Index::Variable("thread", count)) + lane));
    });
    writer.Close();
  }
  return writer.Finish({CeilDiv(threads, group_size), 1, 1}, {group_size, 1, 1});
}

}  // namespace

void AddSweeps(GeneratedKernel& kernel, const std::string& name, const KernelRequest& request,
               std::span<const Sweep> sweeps) {
  for (size_t first = 0; first < sweeps.size(); first += kMaxSweepsPerLaunch) {
    KernelWriter writer(name, request);
    KernelSource launch = WriteLaunch(
        writer, sweeps.subspan(first, std::min(kMaxSweepsPerLaunch, sweeps.size() - first)));
    if (!launch.parameters.empty()) kernel.launches.push_back(std::move(launch));
    if (writer.faults().size() > kernel.faults.size()) kernel.faults = writer.faults();
  }
}

std::string ReadOperand(KernelWriter& writer, const KernelRequest& request, size_t operand,
                        const Indices& at) {
  const TensorSpec& spec = request.inputs[operand];
  if (spec.contents.defined() && CountOf(spec) == 1) {
    if (spec.elements.empty() || spec.elements[0].IsNumber()) return Literal(spec.contents, 0);
    if (IsInteger(spec.dtype))
      return Format("(({}){})", ValueType(spec.dtype), ElementOf(spec, 0).signed_text());
  }
  const Pointer pointer = writer.Parameter(
      {KernelParameter::Kind::kInput, operand, Format("in{}", operand), spec.dtype});
  return writer.Read(pointer, OffsetOf(spec, at));
}

void WriteResult(KernelWriter& writer, const KernelRequest& request, size_t result,
                 const Indices& at, const std::string& value) {
  const TensorSpec& spec = request.outputs[result];
  const Pointer pointer = writer.Parameter(
      {KernelParameter::Kind::kOutput, result, Format("out{}", result), spec.dtype});
  writer.Write(pointer, OffsetOf(spec, at), value);
}

}  // namespace tenon::gpu
