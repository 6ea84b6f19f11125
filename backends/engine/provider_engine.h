// An engine that is one of ONNX Runtime's execution providers.
#pragma once

#include "backends/engine/engine.h"
#include "runtime/engine/provider.h"

namespace tenon {

struct ProviderEngineDef {
  std::string name;
  Provider provider;
  // What the settings mean to the provider. `cache` is the part's own folder, or empty. The user's
  // options replace these.
  std::function<EngineOptions(const JobSettings&, const std::string& cache)> options = {};
  // Whether ONNX Runtime's rewrites help it. A provider that compiles does better without them.
  bool rewrites = false;
  // Without one, it is offered every node.
  std::function<NodeJudge()> make_judge = {};
};

std::shared_ptr<const Engine> MakeProviderEngine(ProviderEngineDef def);

}  // namespace tenon
