#pragma once

#include <string>
#include <utility>

namespace tenon {

// Yes, or no with the reason. Conditions, targets and backends all answer in this form.
class Verdict {
 public:
  Verdict(bool holds) : holds_(holds) {}  // NOLINT(google-explicit-constructor)

  static Verdict No(std::string reason) {
    Verdict verdict(false);
    verdict.reason_ = std::move(reason);
    return verdict;
  }

  explicit operator bool() const { return holds_; }
  const std::string& reason() const { return reason_; }

 private:
  bool holds_;
  std::string reason_;
};

}  // namespace tenon
