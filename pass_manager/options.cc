#include "pass_manager/options.h"

#include <array>
#include <utility>

#include "support/make_error.h"

namespace tenon {
namespace {

template <typename T>
const T& Get(const std::map<std::string, OptionValue>& values, const std::string& name) {
  const auto entry = values.find(name);
  if (entry == values.end()) throw NotFound("there is no option '{}'", name);
  if (const T* value = std::get_if<T>(&entry->second)) return *value;
  throw InvalidArgument("option '{}' is {}, not {}", name, KindName(entry->second), KindName(T()));
}

}  // namespace

std::string_view KindName(const OptionValue& value) {
  static constexpr std::array<std::string_view, 5> kNames = {"a boolean", "an integer", "a number",
                                                             "a string", "a list of strings"};
  return kNames.at(value.index());
}

Options::Options() = default;
Options::Options(std::initializer_list<std::pair<const std::string, OptionValue>> values)
    : values_(values) {}
Options::Options(const Options& other) = default;
Options::Options(Options&& other) noexcept = default;
Options& Options::operator=(const Options& other) = default;
Options& Options::operator=(Options&& other) noexcept = default;
Options::~Options() = default;

void Options::Set(const std::string& name, OptionValue value) { values_[name] = std::move(value); }

bool Options::Bool(const std::string& name) const { return Get<bool>(values_, name); }
int64_t Options::Int(const std::string& name) const { return Get<int64_t>(values_, name); }
double Options::Double(const std::string& name) const { return Get<double>(values_, name); }

const std::string& Options::String(const std::string& name) const {
  return Get<std::string>(values_, name);
}

const std::vector<std::string>& Options::Strings(const std::string& name) const {
  return Get<std::vector<std::string>>(values_, name);
}

PassEntry PassEntry::Repeat(std::vector<PassEntry> group, int max_rounds) {
  return {std::string(kRepeat), {}, std::move(group), max_rounds};
}

}  // namespace tenon
