#include "backends/accelerator/refusals.h"

#include "backends/accelerator/judge.h"
#include "support/make_error.h"

namespace tenon::accelerator {

std::string FormKey(const Node& node) {
  std::string key = node.op().id;
  for (const auto& [name, value] : node.attributes()) key += Format(" {}={:x}", name, value.Hash());
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const Value* operand = node.input(index);
    // The type of a short list of integers holds its elements.
    key += operand ? Format("|{}", ToString(operand->type())) : "|";
    if (!operand || !operand->constant()) continue;
    key += Format(" = {:x}", IsSetting(node, index) ? operand->constant()->Hash() : 0);
  }
  for (const Value* result : node.outputs()) key += result->use_count() > 0 ? '+' : '-';
  return node.bodies().empty() ? key : Format("{} {}", key, node.source_name());
}

std::string NodeKey(const Node& node) {
  return Format("{}\n{}", FormKey(node), node.source_name());
}

const CompilerRefusal* FindRefusal(const Profile& profile, const Node& node) {
  if (profile.refusals.empty()) return nullptr;
  for (const std::string& key : {FormKey(node), NodeKey(node)}) {
    if (const auto found = profile.refusals.find(key); found != profile.refusals.end())
      return &found->second;
  }
  return nullptr;
}

}  // namespace tenon::accelerator
