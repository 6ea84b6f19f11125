#include "api/program_set.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "analysis/model_format.h"
#include "runtime/program.h"
#include "support/make_error.h"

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

// Whether the axes that share a symbol in `program` have one size in `fed`.
bool SymbolsAgree(const Program& program, const Shapes& fed) {
  const Graph& graph = program.model().graph();
  llvm::SmallDenseMap<llvm::StringRef, int64_t, 8> sizes;
  for (const Value* input : graph.inputs()) {
    const Port& port = graph.input_ports()[input->index()];
    const auto given = fed.find(port.name);
    const Ints& shape = given == fed.end() ? port.default_value.shape() : given->second;
    for (int64_t axis = 0; std::ssize(shape) == input->rank() && axis < input->rank(); ++axis) {
      const std::string* symbol = (*input->type().shape)[axis].symbol();
      if (symbol && sizes.try_emplace(*symbol, shape[axis]).first->second != shape[axis])
        return false;
    }
  }
  return true;
}

}  // namespace

ProgramSet::ProgramSet(const Job& job)
    : first_(job.program),
      report_(job.report),
      sizes_are_defaults_(FormatOf(job) != ModelFormat::kOnnx) {
  if (job.source) request_ = std::make_unique<const Job>(job.Restarted());
  if (!job.fed_shapes.empty()) rebuilt_.feeds = {job.fed_shapes};
}

bool ProgramSet::Suits(const Program& program, const Shapes& fed) const {
  if (!request_) return true;
  if (!sizes_are_defaults_) return SymbolsAgree(program, fed);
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
  Rebuilt rebuilt = [this] {
    const std::scoped_lock lock(mutex_);
    return rebuilt_;
  }();
  for (const std::shared_ptr<const Program>& program : rebuilt.programs) {
    if (Suits(*program, fed)) return program;
  }
  std::shared_ptr<const Program> program =
      sizes_are_defaults_ ? WithSizesFreed(fed, rebuilt) : WithSizesApart(fed, rebuilt);
  // Of two threads that build at once, the later one's record stays. The old one is destroyed after
  // the lock is given up.
  const std::scoped_lock lock(mutex_);
  std::swap(rebuilt_, rebuilt);
  return program;
}

std::shared_ptr<const Program> ProgramSet::WithSizesFreed(const Shapes& fed,
                                                          Rebuilt& rebuilt) const {
  // A size that has changed once will change again, so it is left free if the model allows that.
  Shapes freed = rebuilt.freed;
  ForEachMisfit(*first_, fed, [&](const std::string& name, int64_t axis) {
    freed.try_emplace(name, fed.at(name)).first->second[axis] = -1;
  });
  std::shared_ptr<const Program> program;
  try {
    program = Build(freed, {});
    rebuilt.freed = std::move(freed);
  } catch (const Error&) {
    program = Build(fed, {});
  }
  if (!Suits(*program, fed)) {
    throw InvalidArgument(
        "the model's sizes cannot be changed to those of the tensors that are fed");
  }
  if (rebuilt.programs.size() == kMaxOtherPrograms)
    rebuilt.programs.erase(rebuilt.programs.begin());
  return rebuilt.programs.emplace_back(program);
}

// Sizes that have differed once stay apart, so each program takes all that the one before it did.
// If they are apart already, the user or the graph has them equal, and the executor says so.
std::shared_ptr<const Program> ProgramSet::WithSizesApart(const Shapes& fed,
                                                          Rebuilt& rebuilt) const {
  const Graph& graph = first_->model().graph();
  std::vector<Shapes> feeds = rebuilt.feeds;
  feeds.push_back(fed);
  if (AgreeingSizes(graph, feeds) != AgreeingSizes(graph, rebuilt.feeds)) {
    rebuilt.programs = {Build(fed, rebuilt.feeds)};
    rebuilt.feeds = std::move(feeds);
  }
  return rebuilt.programs.empty() ? first_ : rebuilt.programs.back();
}

std::shared_ptr<const Program> ProgramSet::Build(const Shapes& fed,
                                                 const std::vector<Shapes>& others) const {
  Job job = request_->Restarted();
  if (!sizes_are_defaults_) job.fed_shapes.clear();
  for (const auto& [name, shape] : fed) job.fed_shapes[name] = shape;
  job.other_feeds = others;
  RunStages(job);
  return job.program;
}

}  // namespace tenon
