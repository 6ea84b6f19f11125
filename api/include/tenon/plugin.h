// A plugin is a shared library that adds passes, analysis passes and operators to a job:
//
//   #include <tenon/pass.h>  // It includes this header.
//
//   TENON_PLUGIN(registry) { registry.AddPass(MyPass()); }
//
// A pipeline file loads it with `"plugins": ["./libmy_passes.so"]`. The body runs once per job.
#pragma once

#include <cstdint>

#include "analysis/job.h"
#include "api/version.h"

namespace tenon {

// What a plugin was compiled against. It is read from the file, before the plugin is loaded, so its
// own layout never changes.
struct PluginStamp {
  char marker[24] = "tenon plugin built for ";
  char version[24] = TENON_VERSION;
  // Differs if the classes that cross the border do, as with another C++ library or its debug mode.
  uint64_t layout = [] {
    uint64_t hash = 0;
    for (const uint64_t size :
         {sizeof(std::string), sizeof(Values), sizeof(Tensor), sizeof(Value), sizeof(Node),
          sizeof(Graph), sizeof(Model), sizeof(OpDef), sizeof(Match), sizeof(Rewriter),
          sizeof(PassDef), sizeof(PassEnvironment), sizeof(Registry), sizeof(Job)}) {
      hash = hash * 1009 + size;
    }
    return hash;
  }();
};

}  // namespace tenon

#define TENON_PLUGIN(registry)                                            \
  extern "C" __attribute__((visibility("default"), used))                 \
  const ::tenon::PluginStamp kTenonPluginStamp = {};                      \
  extern "C" __attribute__((visibility("default"))) void TenonPluginMain( \
      ::tenon::Registry& registry)
