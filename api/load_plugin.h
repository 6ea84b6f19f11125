#pragma once

#include "analysis/job.h"
#include "pass_builder/pipeline.h"

namespace tenon {

// Runs the plugin's TENON_PLUGIN body. A library that was built for another tenon, or that is no
// plugin, is refused without being loaded. A loaded one stays for the life of the process.
void LoadPlugin(const PluginPath& plugin, Registry& registry);

}  // namespace tenon
