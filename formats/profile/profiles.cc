#include "formats/profile/profiles.h"

#include "support/errors.h"

namespace tenon {

std::vector<std::string> BuiltinProfileNames() { return {}; }
bool NamesProfile(std::string_view) { return false; }
std::shared_ptr<const Profile> LoadProfile(const std::string&) {
  throw Unimplemented("not built yet");
}

}  // namespace tenon
