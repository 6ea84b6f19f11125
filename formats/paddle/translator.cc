#include "formats/paddle/translator.h"

#include <llvm/ADT/STLExtras.h>

#include <numeric>
#include <utility>

#include "formats/paddle/operators/families.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::paddle {
namespace {

constexpr const char* kLodHint =
    "LoD tensors, the ragged batches of Paddle 1.x, have no equal in ONNX. Export the model with "
    "padded inputs.";

const Translation* FindTranslation(const std::string& type, bool is_pir) {
  static const auto kTable = [] {
    std::map<std::pair<bool, std::string_view>, Translation> table;
    for (const auto family : {Activations, Arithmetic, ControlFlow, Convolutions, Creation,
                              Detection, Indexing, Normalization, Pooling, Proposals, Quantization,
                              Recurrent, Reductions, Resampling, Shaping, Suppression}) {
      for (const Translation& entry : family()) {
        for (const auto name : Words(entry.legacy_names))
          table.emplace(std::pair(false, name), entry);
        for (const auto name : Words(entry.pir_names)) table.emplace(std::pair(true, name), entry);
      }
    }
    return table;
  }();
  const auto found = kTable.find({is_pir, type});
  return found == kTable.end() ? nullptr : &found->second;
}

bool IsUnranked(const Expr& x) {
  return x && x.value()->type().IsTensor() && !x.value()->type().HasRank();
}

// Each size that is left open gets a symbol of its own: nothing says that two are equal.
Expr AddInput(Emitter& emitter, const std::string& name, const Type& declared) {
  if (!declared.IsTensor() || declared.dtype == DType::kUnknown) {
    throw Unimplemented("the input '{}' is not a tensor of a supported type", name);
  }
  Type type = declared;
  for (const auto& [axis, size] : llvm::enumerate(*type.shape)) {
    if (!size.IsKnown()) size = Dim::Symbol(Format("{}.{}", name, axis));
  }
  return {emitter, GraphBuilder(emitter.graph()).AddInput({name, declared}, type)};
}

}  // namespace

void CheckSupported(const Program& program) {
  for (const std::string& name : program.inputs) {
    const auto found = program.variables.find(name);
    if (found != program.variables.end() && found->second.has_lod) {
      throw Unimplemented("the input '{}' needs LoD", name).WithHint(kLodHint);
    }
  }
  std::map<std::string, size_t> counts;
  for (const Block& block : program.blocks) {
    for (const Operation& operation : block.operations) {
      if (!FindTranslation(operation.type, program.is_pir)) ++counts[operation.type];
    }
  }
  std::vector<std::string> entries;
  bool needs_lod = false;
  for (const auto& [type, count] : counts) {
    entries.push_back(Format("{} ({})", type, count));
    needs_lod |= type.starts_with("sequence_") || type.find("lod") != std::string::npos;
  }
  if (!entries.empty()) {
    throw Unimplemented("these Paddle operators are not supported: {}", Join(entries))
        .WithHint(needs_lod ? kLodHint : "docs/paddle-models.md lists those that are.");
  }
  if (program.outputs.empty()) {
    throw InvalidArgument("the program fetches nothing")
        .WithHint("It may be cut short, or not be exported for inference.");
  }
}

std::unique_ptr<Model> Translate(const Program& program, const Weights& weights,
                                 const std::map<std::string, Dims>& shapes,
                                 std::shared_ptr<const OpRegistry> ops) {
  auto model = std::make_unique<Model>(std::move(ops));
  Translator translator(program, model->graph());
  Emitter& emitter = translator.emitter();
  Translator::Scope scope;
  for (const std::string& name : program.inputs) {
    if (scope.contains(name)) throw InvalidArgument("the input '{}' is fed twice", name);
    Type type = translator.Declared(name);
    if (const auto given = shapes.find(name); given != shapes.end()) type.shape = given->second;
    scope[name] = {AddInput(emitter, name, type)};
  }
  for (const std::string& name : program.weights) {
    if (scope.contains(name) || translator.ReadCount(name) == 0) continue;
    const auto found = weights.find(name);
    const Expr weight = found == weights.end() ? AddInput(emitter, name, translator.Declared(name))
                                               : emitter.Constant(found->second);
    GraphBuilder::NameValue(*weight.value(), name);
    scope[name] = {weight};
  }

  scope = translator.Run(program.blocks[0], std::move(scope));
  Values values;
  std::vector<Port> ports;
  std::set<std::string> names;
  for (const auto& [name, variable] : llvm::zip(program.outputs, program.blocks[0].yields)) {
    if (!names.insert(name).second) continue;
    const Exprs& held = scope.at(variable);
    if (held.size() != 1) throw InvalidArgument("the output '{}' is not one tensor", name);
    values.push_back(held[0].value());
    ports.push_back({.name = name});
    // ONNX wants a rank for every output, even one whose rank depends on the input's sizes.
    if (const Type& type = values.back()->type(); type.IsTensor() && !type.HasRank()) {
      const int64_t rank = translator.Declared(variable).rank();
      if (rank >= 0) ports.back().declared = Type::OfTensor(type.dtype, Dims(rank));
    }
  }
  GraphBuilder(model->graph()).SetOutputs(values, std::move(ports));
  return model;
}

Translator::Translator(const Program& program, Graph& graph) : program_(program), builder_(graph) {
  for (const Block& block : program.blocks) {
    for (const std::string& name : block.yields) ++read_counts_[name];
    for (const Operation& operation : block.operations) {
      for (const Slot& slot : operation.inputs) {
        for (const std::string& name : slot.variables) ++read_counts_[name];
        if (operation.type == "select_input" && slot.variables.size() == 2) {
          alternatives_[slot.variables[0]] = slot.variables[1];
          alternatives_[slot.variables[1]] = slot.variables[0];
        }
      }
    }
  }
  FindOnlyLeaving();
}

void Translator::FindOnlyLeaving() {
  std::unordered_map<std::string, size_t> harmless_reads;
  const auto add = [&](const std::string& name) {
    if (++harmless_reads[name] == ReadCount(name)) only_leaving_.insert(name);
  };
  const Block& main = program_.blocks[0];
  llvm::for_each(main.yields, add);
  for (const Operation& operation : llvm::reverse(main.operations)) {
    if (operation.type != "scale" && operation.type != "assign") continue;
    if (!OnlyLeaves(operation.Name())) continue;
    for (const Slot& slot : operation.inputs) llvm::for_each(slot.variables, add);
  }
}

const Exprs* Translator::Find(const std::string& name) const {
  for (const Scope& scope : llvm::reverse(scopes_)) {
    if (const auto found = scope.find(name); found != scope.end()) return &found->second;
  }
  return nullptr;
}

const Exprs& Translator::Read(const std::string& name) const {
  const Exprs* values = Find(name);
  if (!values) throw InvalidArgument("'{}' is read, but nothing computes it at inference", name);
  return *values;
}

Expr Translator::ReadOne(const std::string& name) const {
  const Exprs& values = Read(name);
  if (values.size() != 1) throw InvalidArgument("'{}' is a list, not a tensor", name);
  return values[0];
}

void Translator::Write(const std::string& name, Exprs values) {
  scopes_.back()[name] = std::move(values);
}

Translator::Scope Translator::Run(const Block& block, Scope scope) {
  scopes_.push_back(std::move(scope));
  // In a ProgramDesc an array is there, empty, as soon as it is declared.
  for (const std::string& name : block.locals) {
    const Type type = Declared(name);
    if (program_.is_pir || type.kind != Type::Kind::kSequence || Find(name)) continue;
    Write(name, emitter_.Emit("SequenceEmpty", {}, {{"dtype", type.dtype}}, 1));
  }
  const std::span<const Operation> outer = std::exchange(upcoming_, block.operations);
  while (!upcoming_.empty()) {
    const Operation& operation = upcoming_.front();
    Skip(1);
    Translate(operation);
  }
  upcoming_ = outer;
  for (const std::string& name : block.yields) Write(name, Read(name));
  scope = std::move(scopes_.back());
  scopes_.pop_back();
  return scope;
}

void Translator::Translate(const Operation& operation) {
  std::string outer_name = emitter_.NameNodes(operation.Name());
  try {
    Names unranked;
    for (const Slot& slot : operation.inputs) {
      llvm::copy_if(slot.variables, std::back_inserter(unranked), [&](const std::string& name) {
        const Exprs* held = Find(name);
        return held && held->size() == 1 && IsUnranked(held->front());
      });
    }
    // A list or a block would hide the value from the operations that need its rank.
    const bool may_follow = operation.blocks.empty() && operation.type != "builtin.combine";
    if (unranked.empty() || !may_follow || !TranslateForAnyRank(operation)) {
      for (const std::string& name : unranked) Write(name, {WithDeclaredRank(name, ReadOne(name))});
      Emit(operation);
    }
    rank_varies_ = false;
  } catch (const Error& error) {
    throw error.At(Describe(operation));
  }
  emitter_.NameNodes(std::move(outer_name));
}

bool Translator::TranslateForAnyRank(const Operation& operation) {
  const std::span<const Operation> upcoming = upcoming_;
  LetRankVary();
  try {
    Emit(operation);
    return true;
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::kUnimplemented) throw;
    upcoming_ = upcoming;
    rank_varies_ = false;
    return false;
  }
}

void Translator::Emit(const Operation& operation) {
  const Translation& translation = *FindTranslation(operation.type, program_.is_pir);
  Call call(*this, operation, translation);
  if (const Expr result = translation.translate(call)) call.Set(0, {result});
}

Type Translator::Declared(const std::string& name) const {
  const auto found = program_.variables.find(name);
  return found == program_.variables.end() ? Type() : found->second.type;
}

Expr Translator::WithDeclaredRank(const std::string& name, const Expr& value) {
  const Type declared = Declared(name);
  const Type& type = value.value()->type();
  if (!declared.IsTensor() || !type.IsTensor()) return value;
  if (!program_.is_pir && type.rank() == 0 && declared.shape == Dims{1}) return value.PadRank(1);
  if (type.HasRank() || declared.rank() < 1 || OnlyLeaves(name) || rank_varies_) return value;
  // Both fail at run time if the rank is another.
  Ints axes(declared.rank());
  std::iota(axes.begin(), axes.end(), 0);
  const Expr sizes = value.Sizes().Gather(0, emitter_.IntList(axes));
  return value.Apply("Reshape", {sizes}, {{"allowzero", 1}});
}

size_t Translator::ReadCount(const std::string& name) const {
  const auto found = read_counts_.find(name);
  return found == read_counts_.end() ? 0 : found->second;
}

const std::string* Translator::Alternative(const std::string& name) const {
  const auto found = alternatives_.find(name);
  return found == alternatives_.end() ? nullptr : &found->second;
}

void Translator::SetSequenceCount(const Expr& rows, const Expr& count) {
  sequence_counts_[rows.value()] = count;
}

Expr Translator::SequenceCount(const Expr& rows) const {
  const auto found = sequence_counts_.find(rows.value());
  if (found != sequence_counts_.end()) return found->second;
  throw Unimplemented("its operand '{}' needs LoD", rows.value()->name()).WithHint(kLodHint);
}

void Translator::InheritSequences(const Operation& operation, const Expr& result) {
  if (sequence_counts_.empty()) return;
  for (const Slot& slot : operation.inputs) {
    const Exprs* operand = slot.variables.empty() ? nullptr : Find(slot.variables[0]);
    if (!operand || operand->size() != 1 || operand->front().dim(0) != result.dim(0)) continue;
    const auto found = sequence_counts_.find(operand->front().value());
    if (found != sequence_counts_.end()) sequence_counts_.emplace(result.value(), found->second);
  }
}

}  // namespace tenon::paddle
