// Finds and reads profiles.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/profile/profile.h"

namespace tenon {

std::vector<std::string> BuiltinProfileNames();

// Whether a target's name is a path: it ends in ".json", or has a folder.
bool IsProfilePath(std::string_view target);

// Whether a target's name is that of a built-in profile, or is the path of a profile.
bool NamesProfile(std::string_view target);

// For a target that NamesProfile. A faulty file is refused with the JSON path at fault.
std::shared_ptr<const Profile> LoadProfile(const std::string& target);

// `file` is named in errors, and its stem is the name of a profile that gives none.
Profile ParseProfile(const std::string& text, const std::string& file);

}  // namespace tenon
