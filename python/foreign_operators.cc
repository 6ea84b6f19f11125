#include "python/foreign_operators.h"

#include <set>

#include "formats/onnx/function_text.h"
#include "formats/onnx/opsets.h"
#include "ir/walk.h"
#include "rewrite/rewriter.h"
#include "support/make_error.h"

namespace tenon::python {

const OpDef& FindOperator(const Model& model, const std::string& id) {
  static OpRegistry& added = *new OpRegistry;
  if (const OpDef* known = model.ops().Find(id)) return *known;
  const OpDef parts(id);
  const bool may_exist =
      parts.domain.empty() ? FirstOpsetOf(id) != 0 : parts.domain != "tenon" && !parts.name.empty();
  if (may_exist) DefineOperatorsOf({{}, {}, {{parts.domain, parts.name}}}, added);
  const OpDef* def = added.Find(id);
  return def ? *def : model.ops().Get(id);
}

void ImportDomain(Model& model, const std::string& domain, int64_t version) {
  if (domain.empty() || domain == "ai.onnx")
    throw InvalidArgument("the standard domain's version is set by the keyword `opset`");
  if (version < 1) throw InvalidArgument("domain '{}' has no version {}", domain, version);
  const int64_t imported = model.info().opsets.try_emplace(domain, version).first->second;
  if (imported == version) return;
  throw InvalidArgument("the model imports version {} of domain '{}', and cannot also have {}",
                        imported, domain, version);
}

void AdoptOperators(Model& model, const Model& other) {
  static auto& kept = *new std::set<std::shared_ptr<const OpRegistry>>;
  for (const Node* node : AllNodes(other.graph())) {
    if (model.ops().Find(node->op().id) != &Def(*node)) kept.insert(other.shared_ops());
    const auto opset = other.info().opsets.find(node->op().domain);
    if (opset != other.info().opsets.end() && !opset->first.empty())
      ImportDomain(model, opset->first, opset->second);
  }
}

std::unique_ptr<Model> WithoutFunctions(const Model& model) {
  std::unique_ptr<Model> copy = model.Clone();
  Rewriter rewriter(*copy);
  uint64_t before = 0;
  do {
    before = rewriter.count();
    rewriter.ForEachNode([&](Node& node) {
      if (Has(node, Trait::kLocalFunction))
        rewriter.Replace(node, [&] { return rewriter.Decompose(node); });
    });
  } while (rewriter.count() != before);
  rewriter.Finish();
  return copy;
}

}  // namespace tenon::python
