// Where engines' libraries are looked for.
#pragma once

#include <string>
#include <vector>

namespace tenon::ort {

// What to ask the loader for, in order: each file called `name`, or that and a version, that lies
// in a folder of LD_LIBRARY_PATH or in the folder `package` of a Python environment; then `name`.
std::vector<std::string> LibraryCandidates(const std::string& name, const std::string& package);

}  // namespace tenon::ort
