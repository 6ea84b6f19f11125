// Branches, loops and arrays of tensors. A block may assign to outer variables; those become
// results of the If or the Loop.
#include <llvm/ADT/STLExtras.h>

#include <array>
#include <utility>

#include "formats/paddle/operators/families.h"
#include "formats/paddle/translator.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

using Scope = Translator::Scope;

// What a block and those nested in it do to variables.
struct Effects {
  std::set<std::string> outer_writes;
  std::map<std::string, size_t> reads;
};

void AddEffects(const Program& program, const Block& block, Effects& effects) {
  std::set<std::string> writes = std::exchange(effects.outer_writes, {});
  for (const std::string& name : block.yields) ++effects.reads[name];
  for (const Operation& operation : block.operations) {
    for (const Slot& slot : operation.inputs) {
      for (const std::string& name : slot.variables) ++effects.reads[name];
    }
    for (const Slot& slot : operation.outputs) {
      effects.outer_writes.insert(slot.variables.begin(), slot.variables.end());
    }
    for (const size_t nested : operation.blocks)
      AddEffects(program, program.blocks[nested], effects);
  }
  std::erase_if(effects.outer_writes,
                [&](const auto& name) { return block.locals.contains(name); });
  writes.merge(effects.outer_writes);
  effects.outer_writes = std::move(writes);
}

// The outer variables that `block` assigns, and whose new value may be read after it has run.
std::set<std::string> Assigned(const Translator& translator, const Block& block) {
  Effects effects;
  AddEffects(translator.program(), block, effects);
  std::erase_if(effects.outer_writes, [&](const std::string& name) {
    return translator.ReadCount(name) == (translator.Find(name) ? 0 : effects.reads[name]);
  });
  return std::move(effects.outer_writes);
}

const Block& BlockOf(const Call& op, const Operation& operation, size_t index, size_t count) {
  if (operation.blocks.size() != count) {
    throw InvalidArgument("it has {} blocks, but should have {}", operation.blocks.size(), count);
  }
  return op.translator().program().blocks[operation.blocks[index]];
}

// The value of a variable after a block has left `scope`; none if it has none.
Expr After(const Translator& translator, const Scope& scope, const std::string& name) {
  const auto found = scope.find(name);
  const Exprs* values = found == scope.end() ? translator.Find(name) : &found->second;
  if (values && values->size() != 1) throw Unimplemented("it carries the list '{}'", name);
  return values ? values->front() : Expr();
}

// For a variable on a path that gives it no value, and so never reads it.
Expr Placeholder(const Expr& like) {
  Emitter& e = like.emitter();
  const Type& type = like.value()->type();
  if (!IsComputable(type.dtype)) throw InvalidArgument("a nested block is ill-typed");
  if (!type.IsTensor()) return e.Emit("SequenceEmpty", {}, {{"dtype", type.dtype}}, 1)[0];
  Ints sizes;
  for (const Dim& size : type.shape.value_or(Dims())) {
    sizes.push_back(size.IsNumber() ? size.number() : 1);
  }
  const Expr list = e.IntList(sizes);
  return e.Fill(list, e.Scalar(type.dtype, 0));
}

// Paddle lets a variable be a scalar at one time and of shape [1] at another.
Expr WithRankOf(const Expr& x, const Expr& like) {
  const int64_t rank = x.value()->rank(), wanted = like.value()->rank();
  if (!x.value()->type().IsTensor()) return x;
  if (rank == 0 && wanted == 1) return x.PadRank(1);
  return rank == 1 && wanted == 0 ? x.AsScalar() : x;
}

void Branch(Call& op, const Expr& condition, const std::array<const Block*, 2>& blocks) {
  Translator& t = op.translator();
  Emitter& e = op.emitter();
  std::array<std::unique_ptr<Graph>, 2> graphs = {e.NewBody("then_branch"),
                                                  e.NewBody("else_branch")};
  std::array<Scope, 2> scopes;
  std::set<std::string> assigned;
  for (const int side : {0, 1}) {
    assigned.merge(Assigned(t, *blocks[side]));
    e.Within(*graphs[side], [&] { scopes[side] = t.Run(*blocks[side], {}); });
  }
  if (blocks[0]->yields.size() != blocks[1]->yields.size()) {
    throw InvalidArgument("its branches yield different numbers of values");
  }

  // Variables that have the same values on both sides share a result.
  std::array<Exprs, 2> outputs;
  std::map<std::pair<Value*, Value*>, size_t> places;
  const auto place_of = [&](std::array<Expr, 2> values) {
    for (const int side : {0, 1}) {
      if (values[side]) continue;
      e.Within(*graphs[side], [&] { values[side] = Placeholder(values[1 - side]); });
    }
    const auto [place, is_new] =
        places.emplace(std::pair(values[0].value(), values[1].value()), places.size());
    for (const int side : {0, 1}) {
      if (is_new) outputs[side].push_back(values[side]);
    }
    return place->second;
  };
  std::vector<size_t> yielded;
  for (const auto& [if_true, if_false] : llvm::zip(blocks[0]->yields, blocks[1]->yields)) {
    yielded.push_back(place_of({After(t, scopes[0], if_true), After(t, scopes[1], if_false)}));
  }
  std::map<std::string, size_t> written;
  for (const std::string& name : assigned) {
    std::array<Expr, 2> values = {After(t, scopes[0], name), After(t, scopes[1], name)};
    if (!values[0] && !values[1]) continue;
    // Where it has no value, select_input will choose its alternative: that may as well stand in.
    const int lacking = values[0] ? 1 : 0;
    if (const std::string* alternative = t.Alternative(name); alternative && !values[lacking]) {
      const Expr stand_in = After(t, scopes[lacking], *alternative);
      if (stand_in && stand_in.dtype() == values[1 - lacking].dtype()) values[lacking] = stand_in;
    }
    written[name] = place_of(values);
  }
  for (const int side : {0, 1}) {
    // An If needs a result, and only a node can let go of a graph's reads.
    if (places.empty()) outputs[side].push_back(e.Scalar(DType::kBool, side));
    SetOutputs(*graphs[side], outputs[side]);
  }
  const Exprs results = e.If(condition, std::move(graphs[0]), std::move(graphs[1]));
  for (size_t i = 0; i < yielded.size(); ++i) op.Set(i, {results[yielded[i]]});
  for (const auto& [name, place] : written) t.Write(name, {results[place]});
}

Expr If(Call& op) {
  Branch(op, op.In("Cond"),
         {&BlockOf(op, op.operation(), 0, 2), &BlockOf(op, op.operation(), 1, 2)});
  return {};
}

bool ReadsOnly(const Operation& operation, const std::string& name) {
  return operation.inputs.size() == 1 && operation.inputs[0].variables == Names{name};
}

// A two-sided branch is written as this, logical_not, and another of these.
Expr ConditionalBlock(Call& op) {
  Translator& t = op.translator();
  const Operation& self = op.operation();
  if (!op.Flag("is_scalar_condition")) throw Unimplemented("its condition is not a boolean");
  const Expr condition = op.In("Cond");
  const Block none;
  const Block& block = BlockOf(op, self, 0, 1);
  const Block* otherwise = &none;
  const std::span<const Operation> next = t.upcoming();
  const Names& names = op.Variables("Cond");
  if (next.size() >= 2 && next[0].type == "logical_not" && ReadsOnly(next[0], names[0]) &&
      next[1].type == self.type && ReadsOnly(next[1], next[0].Name()) &&
      !Assigned(t, block).contains(names[0])) {
    otherwise = &BlockOf(op, next[1], 0, 1);
    t.Write(next[0].Name(), {condition.Apply("Not")});
    t.Skip(2);
  }
  Branch(op, condition, {&block, otherwise});
  return {};
}

Expr SelectInput(Call& op) {
  const Exprs choices = op.All("X");
  if (choices.size() != 2) throw Unimplemented("it chooses among {} values", choices.size());
  if (choices[0].value() == choices[1].value()) return choices[0];
  // A variable that one side leaves undefined is filled there with a number of any type.
  const DType dtype = choices[choices[1].value()->constant() ? 0 : 1].dtype();
  return op.emitter().If(
      op.In("Mask"), [&] { return choices[1].Cast(dtype); },
      [&] { return choices[0].Cast(dtype); });
}

Expr While(Call& op) {
  Translator& t = op.translator();
  Emitter& e = op.emitter();
  const Operation& self = op.operation();
  const Block& block = BlockOf(op, self, 0, 1);
  Exprs operands = {Expr(), op.In("Condition").Cast(DType::kBool).AsScalar()};
  const size_t listed = block.arguments.size();
  if (op.is_pir() && (self.inputs.size() != 1 + listed || block.yields.size() != 1 + listed)) {
    throw InvalidArgument("its operands, its block's arguments and its yields do not match");
  }

  std::unique_ptr<Graph> body = e.NewBody("body");
  GraphBuilder builder(*body);
  builder.AddInput("iteration", Type::OfTensor(DType::kInt64, Dims()));
  builder.AddInput("condition", Type::OfTensor(DType::kBool, Dims()));
  Scope scope;
  // Sizes may change from one iteration to the next, so no translation may rely on them.
  const auto carry = [&](const std::string& name, const Expr& first) {
    Type type = first.value()->type();
    type.elements.reset();
    if (type.shape) type.shape = Dims(type.rank());
    if (!type.IsTensor()) type.shape.reset();
    operands.push_back(first);
    scope[name] = {Expr(e, builder.AddInput(name, type))};
  };
  Names carried;
  for (size_t i = 0; i < listed; ++i) {
    if (self.inputs[1 + i].variables.empty()) throw InvalidArgument("it lacks operand {}", 1 + i);
    carry(block.arguments[i], t.ReadOne(self.inputs[1 + i].variables[0]));
    carried.push_back(block.yields[1 + i]);
  }
  Names fresh;
  for (const std::string& name : Assigned(t, block)) {
    (t.Find(name) ? carried : fresh).push_back(name);
    if (t.Find(name)) carry(name, t.ReadOne(name));
  }

  Scope after;
  e.Within(*body, [&] { after = t.Run(block, scope); });
  for (const std::string& name : fresh) {
    const Expr last = After(t, after, name);
    if (!last) continue;
    carry(name, Placeholder(last));
    carried.push_back(name);
  }
  e.Within(*body, [&] {
    const Names& condition = op.is_pir() ? block.yields : op.Variables("Condition");
    Exprs outputs = {After(t, after, condition[0]).Cast(DType::kBool).AsScalar()};
    for (const std::string& name : carried) {
      outputs.push_back(WithRankOf(After(t, after, name), operands[1 + outputs.size()]));
    }
    SetOutputs(*body, outputs);
  });
  std::vector<std::unique_ptr<Graph>> bodies;
  bodies.push_back(std::move(body));
  const Exprs results = e.Emit("Loop", operands, {}, carried.size(), std::move(bodies));
  for (size_t i = 0; i < carried.size(); ++i) {
    i < listed ? op.Set(i, {results[i]}) : t.Write(carried[i], {results[i]});
  }
  return {};
}

Expr Position(const Call& op) { return op.Scalar("I", DType::kInt64); }

// Replaces the tensor at that place, or appends one.
Expr WriteToArray(Call& op) {
  Emitter& e = op.emitter();
  if (op.Results().empty()) throw InvalidArgument("it has no result");
  const Expr array = op.translator().ReadOne(op.Results()[0]), x = op.In("X"), place = Position(op);
  // An empty array's declared type is often wrong.
  if (array.value()->ProducedBy("SequenceEmpty")) return x.Apply("SequenceConstruct");
  const Expr without = e.If(
      place < array.Apply("SequenceLength"), [&] { return array.Apply("SequenceErase", {place}); },
      [&] { return array; });
  return without.Apply("SequenceInsert", {x, place});
}

Expr ArrayToTensor(Call& op) {
  return op.In("X").Apply("ConcatFromSequence", {},
                          {{"axis", op.Int("axis", 0)}, {"new_axis", op.Flag("use_stack")}});
}

}  // namespace

Translations ControlFlow() {
  return {
      {"", "if", "Cond", If},
      {"conditional_block conditional_block_infer", "", "", ConditionalBlock},
      {"select_input", "", "", SelectInput},
      {"while", "while", "Condition", While},
      {"", "create_array", "",
       [](Call& op) {
         const Attributes type = {{"dtype", op.ElementType("dtype", DType::kFloat32)}};
         return op.emitter().Emit("SequenceEmpty", {}, type, 1)[0];
       }},
      {"write_to_array", "array_write", "Array X I", WriteToArray},
      {"read_from_array", "array_read slice_array_dense", "X I",
       [](Call& op) { return op.In("X").Apply("SequenceAt", {Position(op)}); }},
      {"lod_array_length", "array_length", "X",
       [](Call& op) { return op.In("X").Apply("SequenceLength").PadRank(1); }},
      {"tensor_array_to_tensor", "array_to_tensor", "X", ArrayToTensor},
  };
}

}  // namespace tenon::paddle
