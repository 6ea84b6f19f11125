#include "support/json_reader.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

using Json = nlohmann::json;

constexpr int kMaxDepth = 64;

}  // namespace

JsonReader::JsonReader(std::shared_ptr<const Json> value, std::string place)
    : value_(std::move(value)), place_(std::move(place)) {}

JsonReader JsonReader::Parse(const std::string& text, const std::string& file) {
  std::vector<std::set<std::string>> keys;
  const auto check = [&](int depth, Json::parse_event_t event, Json& parsed) {
    if (depth > kMaxDepth)
      throw ResourceExhausted("{}: it nests more than {} deep", file, kMaxDepth);
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key &&
        !keys.back().insert(parsed.get<std::string>()).second) {
      throw InvalidArgument("{}: the key {} appears twice in one object", file, parsed.dump());
    }
    return event == Json::parse_event_t::object_start ||
           event == Json::parse_event_t::array_start || event == Json::parse_event_t::key;
  };
  const auto parse = [&](const Json::parser_callback_t& callback) {
    return Json::parse(text, callback, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  };
  try {
    // The check keeps no value: with a callback, the library scans a list at each object it adds.
    parse(check);
    return {std::make_shared<Json>(parse(nullptr)), file + ": $"};
  } catch (const Json::exception& error) {
    // The library's own prefix is "[json.exception.parse_error.101] ".
    const std::string_view message = error.what();
    throw InvalidArgument("{}: {}", file, message.substr(message.find(' ') + 1));
  }
}

Error JsonReader::Invalid(const std::string& summary) const {
  return InvalidArgument("{}: {}", place_, summary);
}

void JsonReader::Expect(bool holds, const char* kind) const {
  if (!holds)
    throw Invalid(
        Format("expected {}, not {}", kind,
               value_->is_structured() ? Format("an {}", value_->type_name()) : value_->dump()));
}

bool JsonReader::IsBool() const { return value_->is_boolean(); }
bool JsonReader::IsString() const { return value_->is_string(); }
bool JsonReader::IsNumber() const { return value_->is_number(); }
bool JsonReader::IsArray() const { return value_->is_array(); }
bool JsonReader::IsObject() const { return value_->is_object(); }

bool JsonReader::Bool() const {
  Expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

int64_t JsonReader::Int(int64_t lowest, int64_t highest) const {
  // JSON has one kind of number, so 1e6 and 2.0 are whole too.
  Expect(value_->is_number_integer() || (IsNumber() && std::trunc(Number()) == Number()),
         "a whole number");
  const bool fits = value_->is_number_unsigned()
                        ? value_->get<uint64_t>() <= INT64_MAX
                        : value_->is_number_integer() || std::abs(Number()) < 0x1p63;
  if (!fits || value_->get<int64_t>() < lowest || value_->get<int64_t>() > highest) {
    throw OutOfRange("{}: {} is not between {} and {}", place_, value_->dump(), lowest, highest);
  }
  return value_->get<int64_t>();
}

double JsonReader::Number() const {
  Expect(IsNumber(), "a number");
  return value_->get<double>();
}

std::string JsonReader::String() const {
  Expect(IsString(), "a string");
  return value_->get<std::string>();
}

std::vector<std::string> JsonReader::Strings() const {
  std::vector<std::string> strings;
  for (const JsonReader& item : Items()) strings.push_back(item.String());
  return strings;
}

std::vector<JsonReader> JsonReader::Items() const {
  Expect(IsArray(), "a list");
  std::vector<JsonReader> items;
  for (const Json& item : *value_)
    items.push_back({{value_, &item}, Format("{}[{}]", place_, items.size())});
  return items;
}

std::vector<std::pair<std::string, JsonReader>> JsonReader::Members() const {
  Expect(IsObject(), "an object");
  std::vector<std::pair<std::string, JsonReader>> members;
  for (const auto& member : value_->items()) members.emplace_back(member.key(), At(member.key()));
  return members;
}

std::string JsonReader::Text() const { return IsString() ? String() : value_->dump(); }

void JsonReader::AllowKeys(const std::vector<std::string>& keys) const {
  for (const auto& [key, member] : Members()) {
    if (std::find(keys.begin(), keys.end(), key) == keys.end()) {
      throw member.Invalid(Format("unknown key '{}'", key)).WithHint(DidYouMean(key, keys));
    }
  }
}

std::optional<JsonReader> JsonReader::Find(const std::string& key) const {
  Expect(IsObject(), "an object");
  const auto member = value_->find(key);
  if (member == value_->end()) return std::nullopt;
  return JsonReader({value_, &*member}, Format("{}.{}", place_, key));
}

JsonReader JsonReader::At(const std::string& key) const {
  if (std::optional<JsonReader> member = Find(key)) return *std::move(member);
  throw Invalid(Format("the key '{}' is missing", key));
}

}  // namespace tenon
