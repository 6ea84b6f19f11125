#include "ops/control/loop_form.h"

#include <algorithm>

#include "support/make_error.h"

namespace tenon {
namespace {

size_t CountStacked(const Node& node, size_t carried) {
  if (node.outputs().size() < carried) {
    throw InvalidArgument("{} values are carried, but there are only {} results", carried,
                          node.outputs().size());
  }
  return node.outputs().size() - carried;
}

std::vector<ScanForm::Axis> ReadAxes(const Node& scan, const char* axes_name,
                                     const char* directions_name, size_t count) {
  const Ints axes = scan.IntsOr(axes_name, Ints(count));
  const Ints directions = scan.IntsOr(directions_name, Ints(count));
  if (axes.size() != count || directions.size() != count) {
    throw InvalidArgument("{} and {} must have {} entries", axes_name, directions_name, count);
  }
  std::vector<ScanForm::Axis> result;
  for (size_t i = 0; i < count; ++i) {
    if (directions[i] != 0 && directions[i] != 1) {
      throw InvalidArgument("{} must be 0 or 1, not {}", directions_name, directions[i]);
    }
    result.push_back({axes[i], directions[i] == 1});
  }
  return result;
}

}  // namespace

LoopForm FormOfLoop(const Node& loop) {
  const size_t carried = std::max<size_t>(loop.inputs().size(), 2) - 2;
  const size_t stacked = CountStacked(loop, carried);
  CheckBodyArity(loop.body("body"), 2 + carried, 1 + carried + stacked);
  return {carried, stacked};
}

const Node* AppendOf(const Graph& body, size_t index) {
  const Node* insert = body.outputs()[1 + index]->ProducedBy("SequenceInsert");
  const bool appends = insert && insert->input(0) == body.inputs()[2 + index] && !insert->input(2);
  return appends ? insert : nullptr;
}

ScanForm FormOfScan(const Node& scan) {
  const int64_t scanned = scan.Int("num_scan_inputs");
  if (scanned < 1 || scanned > static_cast<int64_t>(scan.inputs().size())) {
    throw InvalidArgument("num_scan_inputs is {}, of {} operands", scanned, scan.inputs().size());
  }
  const size_t carried = scan.inputs().size() - scanned;
  const size_t stacked = CountStacked(scan, carried);
  CheckBodyArity(scan.body("body"), scan.inputs().size(), scan.outputs().size());
  return {carried, ReadAxes(scan, "scan_input_axes", "scan_input_directions", scanned),
          ReadAxes(scan, "scan_output_axes", "scan_output_directions", stacked)};
}

void CheckBodyArity(const Graph& body, size_t inputs, size_t outputs) {
  if (body.inputs().size() != inputs || body.outputs().size() != outputs) {
    throw InvalidArgument("{} must have {} inputs and {} outputs, not {} and {}", body.role(),
                          inputs, outputs, body.inputs().size(), body.outputs().size());
  }
}

}  // namespace tenon
