// Runs a program symbolically: each variable holds the value of its latest write.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/paddle/program.h"
#include "formats/paddle/weights.h"
#include "ops/expr.h"

namespace tenon::paddle {

// Throws Unimplemented for a program that needs LoD, or with all the operators that are lacking.
void CheckSupported(const Program& program);

// Weights that are not given become inputs. `shapes` replace the inputs' declared ones.
std::unique_ptr<Model> Translate(const Program& program, const Weights& weights,
                                 const std::map<std::string, Dims>& shapes,
                                 std::shared_ptr<const OpRegistry> ops);

class Translator {
 public:
  using Scope = std::unordered_map<std::string, Exprs>;

  Translator(const Program& program, Graph& graph);

  const Program& program() const { return program_; }
  Emitter& emitter() { return emitter_; }

  // A variable holds one value, or in PIR a list. Null if nothing has written it.
  const Exprs* Find(const std::string& name) const;
  const Exprs& Read(const std::string& name) const;
  Expr ReadOne(const std::string& name) const;
  void Write(const std::string& name, Exprs values);

  // Translates `block` with `scope` laid over the variables, and returns that scope as the block
  // leaves it, with its yields in it.
  Scope Run(const Block& block, Scope scope);
  // The operations after the one in hand, in its block.
  std::span<const Operation> upcoming() const { return upcoming_; }
  // Passes over that many of them.
  void Skip(size_t count) { upcoming_ = upcoming_.subspan(count); }

  Type Declared(const std::string& name) const;
  // Before Paddle 2.5 a scalar had the shape [1]; and an array forgets its tensors' rank.
  Expr WithDeclaredRank(const std::string& name, const Expr& value);
  // The results of the operation in hand have a rank that depends on the inputs' sizes. Operations
  // that read them follow it if they can, and else fail at run time unless it is the declared one.
  void LetRankVary() { rank_varies_ = true; }
  size_t ReadCount(const std::string& name) const;
  // Whether the variable only leaves the model, so that no translation needs its rank.
  bool OnlyLeaves(const std::string& name) const { return only_leaving_.contains(name); }
  // The other variable of the select_input that reads this one; null if there is none.
  const std::string* Alternative(const std::string& name) const;

  // LoD is followed where the program itself cuts a tensor's rows into sequences of one length.
  void SetSequenceCount(const Expr& rows, const Expr& count);
  Expr SequenceCount(const Expr& rows) const;
  void InheritSequences(const Operation& operation, const Expr& result);

 private:
  void Translate(const Operation& operation);
  // False if the operation needs the ranks of its operands.
  bool TranslateForAnyRank(const Operation& operation);
  void Emit(const Operation& operation);
  void FindOnlyLeaving();

  const Program& program_;
  GraphBuilder builder_;
  Emitter emitter_{builder_, {.constants = true}};
  std::vector<Scope> scopes_;
  std::span<const Operation> upcoming_;
  std::unordered_map<std::string, size_t> read_counts_;
  std::unordered_map<std::string, std::string> alternatives_;
  std::set<std::string> only_leaving_;
  std::unordered_map<const Value*, Expr> sequence_counts_;
  bool rank_varies_ = false;
};

}  // namespace tenon::paddle
