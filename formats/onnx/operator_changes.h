// How each operator's form has changed from opset to opset, as edits that undo those changes.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "formats/onnx/downgrade.h"
#include "formats/onnx/standard.h"
#include "formats/onnx/upgrade.h"
#include "support/make_error.h"

namespace tenon::onnx_format {

// Edits a spelling step by step, and remembers the first step that could not be made.
class Editor {
 public:
  Editor(Spelling& spelling, int64_t opset, int64_t source_opset = kNewestOpset)
      : spelling(spelling), opset(opset), source_opset(source_opset) {}

  void Require(bool holds, std::string_view lacking) {
    if (!holds && verdict) verdict = Verdict::No(std::string(lacking));
  }

  // For what the standard added later. If the source has it in this very version of the operator,
  // its runtime accepts more than the standard does.
  void RequireOfAnotherVersion(bool holds, std::string_view lacking) {
    Require(
        holds || OperatorVersion(spelling.op, opset) == OperatorVersion(spelling.op, source_opset),
        lacking);
  }

  bool Has(size_t i) const { return i < spelling.inputs.size() && spelling.inputs[i].present(); }
  const Value* Input(size_t i) const { return Has(i) ? spelling.inputs[i].value : nullptr; }
  Type TypeOf(size_t i) const {
    if (!Has(i)) return {};
    return Input(i) ? Input(i)->type() : Type::Of(spelling.inputs[i].literal);
  }
  void SetLiteral(size_t i, Tensor literal) {
    if (spelling.inputs.size() <= i) spelling.inputs.resize(i + 1);
    spelling.inputs[i] = {nullptr, std::move(literal)};
  }
  void Drop(size_t i) {
    if (Has(i)) spelling.inputs[i] = {};
  }

  // Removes an operand, which must be a constant. Undefined if it was left out.
  Tensor Take(size_t i, std::string_view name) {
    if (!Has(i)) return {};
    Tensor contents = Input(i) ? KnownContents(Input(i)) : spelling.inputs[i].literal;
    if (!contents.defined()) Require(false, Format("its '{}' would have to be a constant", name));
    Drop(i);
    return contents;
  }
  void MoveInts(size_t i, const char* name) {
    if (const Tensor list = Take(i, name); list.defined()) Set(name, list.ToInts());
  }
  void MoveInt(size_t i, const char* name) {
    if (const Tensor number = Take(i, name); number.size() > 0) Set(name, number.IntAt(0));
  }
  void MoveFloat(size_t i, const char* name) {
    const Tensor number = Take(i, name);
    if (number.size() == 0) return;
    const double value = IsComputable(number.dtype()) ? number.DoubleAt(0) : 0;
    Require(std::isnan(value) || static_cast<float>(value) == value,
            Format("its '{}' would have to be a float32", name));
    Set(name, value);
  }

  Attribute Get(std::string_view name, const Attribute& fallback) const {
    const Attribute* found = spelling.attributes.Find(name);
    return found ? *found : fallback;
  }
  void Set(const char* name, Attribute value) { spelling.attributes.Set(name, std::move(value)); }
  void Erase(std::string_view name) { spelling.attributes.Erase(name); }

  Spelling& spelling;
  const int64_t opset;
  // Where runtimes read one spelling differently in two opsets, this tells which reading is meant.
  const int64_t source_opset;
  Verdict verdict = true;
};

// Edits a spelling of `op`, in its newest form, into the form of the editor's opset.
void UndoChanges(std::string_view op, Editor& e);

}  // namespace tenon::onnx_format
