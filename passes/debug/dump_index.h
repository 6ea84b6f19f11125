#pragma once

#include <memory>
#include <span>
#include <string>

#include "pass_manager/pass_manager.h"

namespace tenon {

// Watches a list that draws its graphs, for the page that leads through them: each pass that
// changed something, in running order, with its changes drawn and as a diff.
class DumpIndex : public PassObserver {
 public:
  // Removes the dumps and kernels of an earlier run. Null if `entries` hold no graph_viz_pass. The
  // registry must outlive it.
  static std::unique_ptr<DumpIndex> Start(std::span<const PassEntry> entries,
                                          const PassRegistry& passes,
                                          const PassEnvironment& environment, std::string title);

  // `failure` is what stopped the list, if anything did.
  virtual void Write(const std::string& failure) = 0;
};

}  // namespace tenon
