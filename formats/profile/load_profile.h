// Finds and reads profiles.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/profile/profile.h"

namespace tenon {

std::vector<std::string> BuiltinProfileNames();

// `target` is the name of a built-in profile, or else a path. A faulty file is refused with the
// JSON path at fault.
std::shared_ptr<const Profile> LoadProfile(const std::string& target);

// Of a built-in profile, or else of a file.
std::string ProfileText(const std::string& target);

// `file` is named in errors, and its stem is the name of a profile that gives none.
Profile ParseProfile(const std::string& text, const std::string& file);

}  // namespace tenon
