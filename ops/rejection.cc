#include "ops/rejection.h"

#include <utility>

namespace tenon {
namespace {

// The form rule of a rejected node. It is a class so that RejectionOf can recognise it.
struct Rejection {
  void operator()(const Node& /*node*/) const { throw Error(cause); }

  Error cause;
};

}  // namespace

OpDef& Reject(OpDef& def, Error cause) {
  return def.With(Trait::kOpaque).Form(Rejection{std::move(cause)});
}

const Error* RejectionOf(const Node& node) {
  const auto* rejection = Def(node).form_rule().target<Rejection>();
  return rejection ? &rejection->cause : nullptr;
}

}  // namespace tenon
