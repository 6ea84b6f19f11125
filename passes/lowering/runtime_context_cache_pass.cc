// Without this hint every launch first looks up its addresses and builds its library's argument
// objects. For a small model that is a good part of the run.

#include <string>

#include "passes/lowering/passes.h"
#include "runtime/program.h"

namespace tenon {
namespace {

void SetHint(PassContext& context) {
  const Model& model = context.model();
  if (!context.target().runs || model.hints().Find(kCacheRuntimeContextHint)) return;
  Rewriter& rewriter = context.rewriter();
  rewriter.Rewrite(model.graph().returns(),
                   [&] { rewriter.SetHint(std::string(kCacheRuntimeContextHint), 1); });
}

}  // namespace

PassDef RuntimeContextCachePass() {
  return PassDef("runtime_context_cache_pass",
                 "Has the runtime bind each kernel's arguments once, and not on every run.")
      .Runs(Numerics::kExact, {}, SetHint);
}

}  // namespace tenon
