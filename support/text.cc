#include "support/text.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>

#include "support/make_error.h"
#include "support/printable.h"

namespace tenon {

std::string Join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string ToString(const std::vector<int64_t>& numbers) {
  std::string text;
  for (const int64_t number : numbers) text += Format("{}{}", text.empty() ? "" : ", ", number);
  return "[" + text + "]";
}

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1000) return Format("{} B", bytes);
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"kB", "MB", "GB"}) {
    amount /= 1000;
    if (amount < 1000) return Format("{:.1f} {}", amount, unit);
  }
  return Format("{:.1f} TB", amount / 1000);
}

std::string DidYouMean(std::string_view name, std::span<const std::string> candidates) {
  if (candidates.empty()) return {};
  // No name is told from its neighbours by more than this, and the distance is quadratic.
  const llvm::StringRef wanted(name.substr(0, 256));
  const std::string* nearest = nullptr;
  unsigned least = ~0U;
  for (const std::string& candidate : candidates) {
    const unsigned distance = wanted.edit_distance_insensitive(candidate);
    if (distance < least) {
      least = distance;
      nearest = &candidate;
    }
  }
  // A slip of the keys, or a name that is given only in part.
  const bool is_part = wanted.size() > 3 && llvm::StringRef(*nearest).contains_insensitive(wanted);
  if (is_part || least <= (wanted.size() + 4) / 4)
    return Format("Did you mean '{}'?", Printable(*nearest));
  constexpr size_t kMaxListed = 100;
  const size_t listed = std::min(candidates.size(), kMaxListed);
  return Format(
      "The choices are: {}{}.", Printable(Join(candidates.first(listed))),
      listed < candidates.size() ? Format(", and {} more", candidates.size() - listed) : "");
}

std::string SafeFileName(std::string_view name) {
  size_t length = std::min<size_t>(name.size(), 120);
  const auto continues_a_character = [](char c) { return (c & 0xC0) == 0x80; };
  while (length > 0 && length < name.size() && continues_a_character(name[length])) --length;
  std::string safe(name.substr(0, length));
  for (char& c : safe) {
    const bool control = static_cast<unsigned char>(c) < 0x20;
    if (control || std::string_view("/\\:*?\"<>|").find(c) != std::string_view::npos) c = '_';
  }
  if (safe.empty() || safe[0] == '.') safe.insert(0, "_");
  return safe;
}

}  // namespace tenon
