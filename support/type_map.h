#pragma once

#include <memory>
#include <typeindex>
#include <utility>
#include <vector>

namespace tenon {

// At most one value of each C++ type. It lets a definition carry what only higher layers and
// plugins know of. Copies share the values.
class TypeMap {
 public:
  // Takes the place of an earlier T.
  template <typename T>
  void Set(T value) {
    std::erase_if(entries_, [](const auto& entry) { return entry.first == typeid(T); });
    entries_.emplace_back(typeid(T), std::make_shared<const T>(std::move(value)));
  }

  // Null if there is none.
  template <typename T>
  const T* Find() const {
    for (const auto& [type, value] : entries_) {
      if (type == typeid(T)) return static_cast<const T*>(value.get());
    }
    return nullptr;
  }

 private:
  std::vector<std::pair<std::type_index, std::shared_ptr<const void>>> entries_;
};

}  // namespace tenon
