// Compiles as C++17.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tenon {

using OptionValue = std::variant<bool, int64_t, double, std::string, std::vector<std::string>>;

// "a boolean", "an integer", ...
std::string_view KindName(const OptionValue& value);

// A pass's options, by name.
class Options {
 public:
  Options();
  Options(std::initializer_list<std::pair<const std::string, OptionValue>> values);
  Options(const Options& other);
  Options(Options&& other) noexcept;
  Options& operator=(const Options& other);
  Options& operator=(Options&& other) noexcept;
  ~Options();

  void Set(const std::string& name, OptionValue value);
  const std::map<std::string, OptionValue>& values() const { return values_; }

  // Each throws NotFound for an unknown name, and InvalidArgument for a value of another kind.
  bool Bool(const std::string& name) const;
  int64_t Int(const std::string& name) const;
  double Double(const std::string& name) const;
  const std::string& String(const std::string& name) const;
  const std::vector<std::string>& Strings(const std::string& name) const;

 private:
  std::map<std::string, OptionValue> values_;
};

// One entry of a pass list: a pass with its options, or a group that repeats until nothing changes.
struct PassEntry {
  static constexpr std::string_view kRepeat = "repeat";
  static constexpr int kDefaultMaxRounds = 8;

  std::string name;
  Options options = {};
  std::vector<PassEntry> group = {};
  int max_rounds = kDefaultMaxRounds;

  static PassEntry Repeat(std::vector<PassEntry> group, int max_rounds = kDefaultMaxRounds);
  bool IsGroup() const { return name == kRepeat; }
};

using PassList = std::vector<PassEntry>;

}  // namespace tenon
