// Left alone, each device weighs its maker's library against a generated kernel, node by node.
#include <string>

#include "backends/gpu/device/library_use.h"
#include "backends/gpu/gpu_passes.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void SetHint(PassContext& context) {
  const std::string& use = context.options().String("use");
  if (use != "always" && use != "never") {
    throw InvalidArgument("option 'use' must be always or never, not '{}'", use);
  }
  const Attribute* hint = context.model().hints().Find(kGpuLibraryHint);
  if (!context.target().runs || (hint && *hint == Attribute(use))) return;
  Rewriter& rewriter = context.rewriter();
  rewriter.Rewrite(context.model().graph().returns(),
                   [&] { rewriter.SetHint(std::string(kGpuLibraryHint), use); });
}

}  // namespace

PassDef GpuLibraryPass() {
  return PassDef("gpu_library_pass",
                 "Overrules the GPU's choice between its maker's libraries and generated kernels.")
      .Option("use", std::string("always"),
              "always: a library wherever it has the operator; never: generated kernels alone.")
      .Runs(Numerics::kReassociates, {}, SetHint);
}

}  // namespace tenon
