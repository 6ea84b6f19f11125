// What a reducer shrinks, and the steps that its edits share.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "eval/runner.h"
#include "rewrite/rewriter.h"

namespace tenon::reduce {

struct TestCase {
  std::unique_ptr<Model> model;
  // What it is fed, if the failure needs data.
  std::optional<NamedTensors> inputs = {};
};

// Edits a copy of a case. Whatever would leave it ill-typed throws.
class Editor {
 public:
  explicit Editor(const TestCase& original);

  Graph& graph() const { return case_.model->graph(); }
  Rewriter& rewriter() { return rewriter_; }
  std::optional<NamedTensors>& inputs() { return case_.inputs; }

  // Runs `edits` as one rewrite of the main graph.
  void Edit(const std::function<void()>& edits);

  // These are for use within an edit.
  // A new input. If the case has data, it is fed `value`, or zeros if that is undefined.
  Value* AddInput(const std::string& name, const Type& type, const Tensor& value);
  // A port for `value`, with a name that no other has.
  Port NewPort(const Value& value);
  // Unlike ReplaceAllUses, it lets the shape change.
  void Redirect(Value& from, Value& to);
  // Puts a node with these attributes, and with no doc string, in the place of one that has no
  // nested graphs. Its operands must be typed.
  Node& Rebuild(Node& node, Attributes attributes);

  // Removes the inputs that nothing reads, and types the model afresh.
  TestCase Finish() &&;

 private:
  std::string NewName(const std::string& hint);

  TestCase case_;
  Rewriter rewriter_;
  std::set<std::string> port_names_;
};

}  // namespace tenon::reduce
