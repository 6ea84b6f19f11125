#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

std::string Join(std::span<const std::string> parts, std::string_view separator = ", ");

// "[1, 3, 224, 224]".
std::string ToString(const std::vector<int64_t>& numbers);

// "97.5 MB".
std::string FormatBytes(uint64_t bytes);

// A hint that names the candidate nearest to a misspelt `name`; empty if there are none.
std::string DidYouMean(std::string_view name, std::span<const std::string> candidates);

// `name` as one harmless path component: no separator, no leading dot, at most 120 bytes.
std::string SafeFileName(std::string_view name);

}  // namespace tenon
