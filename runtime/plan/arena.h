#pragma once

#include <cstddef>

namespace tenon {

// One block of memory, which only grows.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // The start of at least `bytes`. Growing loses the contents. Throws ResourceExhausted.
  std::byte* Reserve(size_t bytes);

 private:
  std::byte* data_ = nullptr;
  size_t capacity_ = 0;
};

}  // namespace tenon
