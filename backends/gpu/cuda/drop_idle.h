// Bounds the caches of loaded code, which would otherwise grow with every new input shape.
#pragma once

#include <cstddef>
#include <vector>

#include "backends/gpu/cuda/context.h"

namespace tenon::cuda {

// Erases the entries of `cache` that no kernel holds, if there are more than `most`. Work that was
// queued earlier may still use them, so the device is waited for first. The caller keeps any entry
// from being taken up meanwhile.
template <typename Map, typename IsIdle>
void DropIdle(const Context& context, Map& cache, size_t most, const IsIdle& is_idle) {
  std::vector<typename Map::iterator> idle;
  for (auto entry = cache.begin(); entry != cache.end(); ++entry) {
    if (is_idle(entry->second)) idle.push_back(entry);
  }
  if (idle.size() <= most) return;
  const auto lock = context.ExcludeCaptures();
  const Context::Scope scope(context);
  context.driver().Check(context.driver().cuCtxSynchronize(), "finish the queued work");
  for (const auto entry : idle) cache.erase(entry);
}

}  // namespace tenon::cuda
