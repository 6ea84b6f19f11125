#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pass_manager/pass.h"

namespace tenon {

// IR passes by name.
class PassRegistry {
 public:
  // Throws AlreadyExists.
  void Add(PassDef pass);

  const PassDef* Find(std::string_view name) const;
  // Throws NotFound, with the nearest name.
  const PassDef& Get(std::string_view name) const;
  // In order of name.
  std::vector<const PassDef*> All() const;

 private:
  std::map<std::string, PassDef, std::less<>> passes_;
};

}  // namespace tenon
