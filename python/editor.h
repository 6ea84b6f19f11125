// Edits that change what a model computes. A rewrite's values are equal to those that they replace;
// an edit's need not be, so all that reads them is typed again.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rewrite/rewriter.h"

namespace tenon::python {

// Each edit is one rewrite. One that throws leaves the graph as it was.
class Editor {
 public:
  using Build = std::function<Value*()>;
  using Transform = std::function<Value*(Value&)>;
  using NamedValues = std::vector<std::pair<std::string, Value*>>;
  // A size that is unknown is open, and has no name.
  struct InputChange {
    std::optional<DType> dtype = {};
    std::optional<Dims> shape = {};
  };

  explicit Editor(Rewriter& rewriter) : rewriter_(rewriter) {}

  Rewriter& rewriter() const { return rewriter_; }
  Model& model() const { return rewriter_.model(); }
  bool is_building() const { return point_ != nullptr; }

  bool Replace(Node& node, const std::function<Values()>& build);
  // These two are for the function that builds an edit's new values.
  Node& Emit(const OpDef& op, const Values& inputs, Attributes attributes, size_t output_count);
  NamedValues Inline(const Model& other, const NamedValues& arguments);

  // What `build` makes goes just before the first reader.
  void ReplaceUses(Value& value, const Build& build);
  void SetOperand(Node& node, size_t index, const Build& build);
  Node& SetAttributes(Node& node, const Attributes& changes);
  // Of a constant, or of an input that has a default. Returns what now has its name.
  Value& SetConstant(Value& value, const Tensor& tensor);

  Value& AddInput(const std::string& name, DType dtype, const Dims& shape);
  // Its readers get `constant`, or else its default. The input is destroyed.
  void RemoveInput(Value& input, const Tensor& constant);
  void Preprocess(Value& input, const InputChange& change, const Transform& build);
  void SetOutputs(const std::function<NamedValues()>& build);
  void Postprocess(const std::string& output, const Transform& build);
  // What the file is to say of its shape. No pass relies on it.
  void DeclareOutput(const std::string& output, const Dims& shape);
  // Of an input or output, with a Cast at the border.
  void SetElementType(const std::string& name, DType dtype);
  void Rename(const std::string& old, const std::string& name);

  // Each throws NotFound, with the nearest name.
  Value& Input(const std::string& name) const;
  size_t OutputIndex(const std::string& name) const;
  NamedValues Outputs() const;

  // The newest opset among the inlined models.
  int64_t inlined_opset() const { return inlined_opset_; }

 private:
  using Reads = std::vector<std::pair<Node*, size_t>>;

  Graph& graph() const { return model().graph(); }
  void Edit(Node& point, const std::function<void()>& edits);
  void Redirect(const Reads& reads, const std::function<Values()>& build,
                const std::function<void()>& undo = {});
  void ExpectAvailable(const Value* value) const;
  void ExpectFreeName(const std::string& name) const;
  void SetInputType(Value& input, Port port, const InputChange& change);

  Rewriter& rewriter_;
  // New nodes go before this one. Null between edits.
  Node* point_ = nullptr;
  int64_t inlined_opset_ = 0;
};

// The size as the model's ports would declare it: a number, an input's name for it, or unknown.
Dim PublicSize(const Graph& graph, const Dim& size);

}  // namespace tenon::python
