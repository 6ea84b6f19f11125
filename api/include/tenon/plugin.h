// A plugin is a shared library that adds passes, operators, targets, importers and observers to a
// job:
//
//   #include <tenon/pass.h>  // It includes this header.
//
//   TENON_PLUGIN(registry) { registry.AddPass(MyPass()); }
//
// A pipeline file loads it with `"plugins": ["./libmy_passes.so"]`. The body runs once per job.
#pragma once

#include <cstdint>

#include "analysis/job.h"
#include "api/headers_digest.h"
#include "api/version.h"

namespace tenon {

// What a plugin was compiled against. It is read from the file, before the plugin is loaded, so its
// own layout never changes.
struct PluginStamp {
  char marker[24] = "tenon plugin built for ";
  char version[24] = TENON_VERSION;
  // Differs if the headers do, or the C++ library's classes, as in its debug mode.
  uint64_t layout = TENON_HEADERS_DIGEST + (sizeof(std::string) << 16) + sizeof(Values);
};

}  // namespace tenon

#define TENON_PLUGIN(registry)                                            \
  extern "C" __attribute__((visibility("default"), used))                 \
  const ::tenon::PluginStamp kTenonPluginStamp = {};                      \
  extern "C" __attribute__((visibility("default"))) void TenonPluginMain( \
      ::tenon::Registry& registry)
