#pragma once

#include <cstddef>

namespace tenon {

// A range over an intrusive list whose items have `next()`. An edit of the list invalidates it.
template <typename T>
class LinkedRange {
 public:
  class Iterator {
   public:
    using difference_type = std::ptrdiff_t;
    using value_type = T;

    Iterator() = default;
    explicit Iterator(T* item) : item_(item) {}

    T& operator*() const { return *item_; }
    T* operator->() const { return item_; }
    Iterator& operator++() {
      item_ = item_->next();
      return *this;
    }
    Iterator operator++(int) {
      const Iterator old = *this;
      ++*this;
      return old;
    }
    bool operator==(const Iterator&) const = default;

   private:
    T* item_ = nullptr;
  };

  explicit LinkedRange(T* first) : first_(first) {}
  Iterator begin() const { return Iterator(first_); }
  Iterator end() const { return Iterator(); }

 private:
  T* first_;
};

}  // namespace tenon
