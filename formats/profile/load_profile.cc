#include "formats/profile/load_profile.h"

#include <algorithm>

#include "support/files.h"

namespace tenon {
namespace {

struct Builtin {
  std::string_view name;
  std::string_view text;
};

constexpr Builtin kBuiltins[] = {
#include "formats/profile/builtin.inc"
};

const Builtin* FindBuiltin(std::string_view name) {
  const Builtin* found = std::ranges::find(kBuiltins, name, &Builtin::name);
  return found == std::end(kBuiltins) ? nullptr : found;
}

}  // namespace

std::vector<std::string> BuiltinProfileNames() {
  std::vector<std::string> names;
  for (const Builtin& builtin : kBuiltins) names.emplace_back(builtin.name);
  return names;
}

std::string ProfileText(const std::string& target) {
  const Builtin* builtin = FindBuiltin(target);
  return builtin ? std::string(builtin->text) : ReadTextFile(target);
}

std::shared_ptr<const Profile> LoadProfile(const std::string& target) {
  return std::make_shared<Profile>(ParseProfile(ProfileText(target), target));
}

}  // namespace tenon
