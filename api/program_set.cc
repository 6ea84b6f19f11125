#include "api/program_set.h"

#include <algorithm>
#include <utility>

#include "analysis/model_format.h"
#include "runtime/program.h"
#include "support/errors.h"

namespace tenon {
namespace {

constexpr size_t kMaxOtherPrograms = 8;

// Calls `visit(name, axis)` for each fixed size of `program`'s inputs that `fed` contradicts.
template <typename Visit>
void ForEachMisfit(const Program& program, const Shapes& fed, Visit visit) {
  const Graph& graph = program.model().graph();
  for (const Value* input : graph.inputs()) {
    const auto shape = fed.find(graph.input_ports()[input->index()].name);
    if (shape == fed.end() || std::ssize(shape->second) != input->rank()) continue;
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      const Dim size = input->dim(axis);
      if (size.IsNumber() && size.number() != shape->second[axis]) visit(shape->first, axis);
    }
  }
}

}  // namespace

ProgramSet::ProgramSet(const Job& job) : first_(job.program), report_(job.report) {
  if (FormatOf(job) != ModelFormat::kOnnx) request_ = std::make_unique<const Job>(job.Restarted());
}

bool ProgramSet::Suits(const Program& program, const Shapes& fed) const {
  if (!request_) return true;
  // A shape that the user has fixed is binding: the executor says what is wrong with the input.
  const Surgery& surgery = request_->settings.surgery;
  bool suits = true;
  ForEachMisfit(program, fed, [&](const std::string& name, int64_t /*axis*/) {
    suits &= std::ranges::any_of(
        surgery.shapes, [&](const auto& fixed) { return surgery.Renamed(fixed.first) == name; });
  });
  return suits;
}

std::shared_ptr<const Program> ProgramSet::For(const Shapes& fed) {
  if (Suits(*first_, fed)) return first_;
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<const Program>& program : others_) {
    if (Suits(*program, fed)) return program;
  }
  // A size that has changed once will change again, so it is left free if the model allows that.
  Shapes freed = freed_;
  ForEachMisfit(*first_, fed, [&](const std::string& name, int64_t axis) {
    freed.try_emplace(name, fed.at(name)).first->second[axis] = -1;
  });
  std::shared_ptr<const Program> program;
  try {
    program = Build(freed);
    freed_ = std::move(freed);
  } catch (const Error&) {
    program = Build(fed);
  }
  if (!Suits(*program, fed)) {
    throw InvalidArgument(
        "the model's sizes cannot be changed to those of the tensors that are fed");
  }
  if (others_.size() == kMaxOtherPrograms) others_.erase(others_.begin());
  return others_.emplace_back(program);
}

std::shared_ptr<const Program> ProgramSet::Build(const Shapes& fed) const {
  Job job = request_->Restarted();
  for (const auto& [name, shape] : fed) job.fed_shapes[name] = shape;
  RunStages(job);
  return job.program;
}

}  // namespace tenon
