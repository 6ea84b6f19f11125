// The files in a debug folder. Each ends in a seal, a comment with a hash of its name and contents,
// so that a later run can tell them from what the user has made, copied or edited.
#pragma once

#include <string>
#include <vector>

#include "pass_manager/pass.h"

namespace tenon {

std::string DumpFolder(const PassEnvironment& environment);

// Where, in a debug folder, the sources of a GPU's kernels go.
inline std::string KernelFolder(const std::string& folder) { return folder + "/kernels"; }

// Makes the folder if need be, and returns the file's path.
std::string WriteDump(const std::string& folder, const std::string& name, std::string contents);

// The names of the files that WriteDump left, and that are still as it left them.
std::vector<std::string> ListDumps(const std::string& folder);

}  // namespace tenon
