#include "formats/onnx/opsets.h"

#include <algorithm>
#include <iterator>

#include "formats/onnx/downgrade.h"
#include "formats/onnx/held_over.h"
#include "formats/onnx/plan.h"
#include "formats/onnx/standard.h"
#include "formats/onnx/upgrade.h"
#include "support/make_error.h"

namespace tenon {

int64_t OldestOnnxOpset() { return onnx_format::kFirstModernOpset; }
int64_t NewestOnnxOpset() { return onnx_format::kNewestOpset; }

int64_t IrVersionOf(int64_t opset) {
  constexpr int64_t kFirstOpsets[] = {10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 4 + std::count_if(std::begin(kFirstOpsets), std::end(kFirstOpsets),
                           [&](int64_t first) { return first <= opset; });
}

std::vector<std::string> OnnxOperators() {
  return {
#define TENON_OPERATOR(name, ...) #name,
#include "formats/onnx/operator_versions.inc"
#undef TENON_OPERATOR
  };
}

int64_t FirstOpsetOf(std::string_view op) { return onnx_format::FirstVersion(op); }

std::map<std::string, Attribute::Kind> OnnxAttributes(std::string_view op) {
  std::map<std::string, Attribute::Kind> kinds;
  if (const auto* schema = onnx_format::FindSchema(op, onnx_format::kNewestOpset)) {
    for (const auto& attribute : schema->attributes) kinds.emplace(attribute.name, attribute.kind);
  }
  return kinds;
}

Verdict WritesAsOneNode(const Node& node, int64_t opset, std::string& op) {
  const OpDef& def = Def(node);
  op = def.domain.empty() ? def.name : def.id;
  if (def.Has(Trait::kLocalFunction)) return Verdict::No("it is a local function");
  if (const int64_t version = onnx_format::HeldOverVersion(def); version != 0) {
    if (onnx_format::KeepsMeaningAt(def, opset)) return true;
    return Verdict::No(Format("it has the meaning of opset {}", version));
  }
  if (def.domain.empty() && FirstOpsetOf(def.name) != 0) {
    onnx_format::Spelling spelling;
    Verdict verdict = onnx_format::Downgrade(node, opset, spelling);
    op = spelling.op;
    return verdict;
  }
  if (onnx_format::IsWrittenAsItIs(node.graph().model(), def)) return true;
  return Verdict::No("there is no such operator");
}

}  // namespace tenon
