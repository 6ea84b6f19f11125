// The kinds of value that a setting can have: how each is read, parsed, written and described.
#pragma once

#include <llvm/ADT/StringExtras.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "pass_builder/settings.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::setting_kinds {

using Json = nlohmann::ordered_json;
using Strings = std::vector<std::string>;

struct Text {
  static constexpr FlagForm kForm = FlagForm::kValue;
  static Json Schema() { return {{"type", "string"}}; }
  static std::string Read(const JsonReader& json, const std::string&) { return json.String(); }
  // `place` is the flag, for errors.
  static std::string Parse(const std::string& text, const std::string& /*place*/) { return text; }
  static Json Write(const auto& value) { return value; }
};

struct Path : Text {
  static std::string Read(const JsonReader& json, const std::string& folder) {
    return ResolvePath(json.String(), folder);
  }
};

struct Switch : Text {
  static constexpr FlagForm kForm = FlagForm::kSwitch;
  static Json Schema() { return {{"type", "boolean"}}; }
  static bool Read(const JsonReader& json, const std::string&) { return json.Bool(); }
  static bool Parse(const std::string&, const std::string&) { return true; }
};

struct Names : Text {
  static constexpr FlagForm kForm = FlagForm::kList;
  static Json Schema() { return {{"type", "array"}, {"items", Text::Schema()}}; }
  static Strings Read(const JsonReader& json, const std::string&) { return json.Strings(); }
};

struct Paths : Names {
  static Strings Read(const JsonReader& json, const std::string& folder) {
    Strings paths = json.Strings();
    for (std::string& path : paths) path = ResolvePath(path, folder);
    return paths;
  }
};

// Text that may be written as a number or a boolean too.
struct Scalar : Text {
  static Json Schema() { return {{"type", {"string", "number", "boolean"}}}; }
  static std::string Read(const JsonReader& json, const std::string&) { return json.Text(); }
};

struct Whole : Text {
  Whole(const char* noun, int64_t lowest, int64_t highest = INT64_MAX)
      : noun(noun), lowest(lowest), highest(highest) {}

  Json Schema() const {
    Json schema = {{"type", "integer"}, {"minimum", lowest}};
    if (highest != INT64_MAX) schema["maximum"] = highest;
    return schema;
  }
  int64_t Read(const JsonReader& json, const std::string&) const {
    return json.Int(lowest, highest);
  }
  int64_t Parse(const std::string& text, const std::string& place) const {
    int64_t number = 0;
    if (llvm::to_integer(text, number, 10) && lowest <= number && number <= highest) return number;
    throw InvalidArgument("{}: '{}' is not {}{}", place, text, noun,
                          highest == INT64_MAX ? "" : Format(" from {} to {}", lowest, highest));
  }

  const char* noun;
  int64_t lowest;
  int64_t highest;
};

// A real number that is not negative.
struct Amount : Text {
  static Json Schema() { return {{"type", "number"}, {"minimum", 0}}; }
  static double Read(const JsonReader& json, const std::string&) {
    return Parse(Format("{}", json.Number()), json.place());
  }
  static double Parse(const std::string& text, const std::string& place) {
    double number = 0;
    if (llvm::to_float(text, number) && !text.empty() && std::isfinite(number) && number >= 0)
      return number;
    throw InvalidArgument("{}: '{}' is not a number of 0 or more", place, text);
  }
  static Json Write(std::optional<double> number) { return number ? Json(*number) : Json(); }
};

struct Choice : Text {
  explicit Choice(Strings choices) : choices(std::move(choices)) {}

  Json Schema() const { return {{"enum", choices}}; }
  std::string Read(const JsonReader& json, const std::string&) const {
    return Parse(json.String(), json.place());
  }
  std::string Parse(const std::string& text, const std::string& place) const {
    if (llvm::is_contained(choices, text)) return text;
    throw InvalidArgument("{}: expected {} or {}, not '{}'", place,
                          Join(std::span(choices).first(choices.size() - 1)), choices.back(), text);
  }

  Strings choices;
};

// Each is a number, or the name of a symbol.
struct Sizes : Text {
  static Json Schema() {
    return {{"type", "array"}, {"items", {{"anyOf", {Text::Schema(), Whole("", -1).Schema()}}}}};
  }
  static Strings Read(const JsonReader& json, const std::string&) {
    Strings sizes;
    for (const JsonReader& size : json.Items())
      sizes.push_back(size.IsString() ? size.String() : Format("{}", size.Int(-1)));
    return sizes;
  }
  static Strings Parse(const std::string& text, const std::string&) {
    const auto sizes = llvm::split(text, ",");
    return text.empty() ? Strings() : Strings(sizes.begin(), sizes.end());
  }
};

struct AxisOrNone {
  static Json Schema() { return {{"anyOf", {Whole("", 0).Schema(), Choice({"none"}).Schema()}}}; }
  static std::optional<int64_t> Read(const JsonReader& json, const std::string&) {
    return json.Text() == "none" ? std::nullopt : std::optional(json.Int(0));
  }
  static std::optional<int64_t> Parse(const std::string& text, const std::string& place) {
    return text == "none" ? std::nullopt : std::optional(Whole("an axis", 0).Parse(text, place));
  }
  static Json Write(std::optional<int64_t> axis) { return axis ? Json(*axis) : Json("none"); }
};

struct ElementType {
  // The schema of pipeline files defines it, for its rules too.
  static Json Schema() { return {{"$ref", "#/definitions/element_type"}}; }
  static DType Read(const JsonReader& json, const std::string&) {
    return Parse(json.String(), json.place());
  }
  static DType Parse(const std::string& text, const std::string& place) {
    return DTypeFromName(text, place);
  }
  static Json Write(DType dtype) { return ToString(dtype); }
};

// Numbers in any form, or the path of a .npy file.
struct TensorText : Text {
  static Json Schema() { return Json::object(); }
  static std::string Read(const JsonReader& json, const std::string& folder) {
    return json.Text().ends_with(".npy") ? ResolvePath(json.Text(), folder) : json.Text();
  }
};

template <typename Kind>
struct ByName {
  static constexpr FlagForm kForm = FlagForm::kPairs;
  Json Schema() const { return {{"type", "object"}, {"additionalProperties", each.Schema()}}; }
  Json Write(const auto& values) const {
    Json json;
    for (const auto& [name, value] : values) json[name] = each.Write(value);
    return json;
  }

  Kind each;
};

template <typename Settings, typename T>
auto& FieldOf(Settings& settings, T JobSettings::* field) {
  return settings.*field;
}

template <typename Settings, typename T>
auto& FieldOf(Settings& settings, T Surgery::* field) {
  return settings.surgery.*field;
}

// A row of the table. Values by name are added to those that are set; any other replaces the last.
template <typename Owner, typename T, typename Kind>
Setting Row(const char* key, SettingGroup group, T Owner::* field, Kind kind, const char* example,
            const char* doc) {
  Setting row = {key, group, doc, Kind::kForm, example, [=] { return kind.Schema(); }, {}, {}, {}};
  row.read = [=](const JsonReader& json, const std::string& folder, JobSettings& settings) {
    if constexpr (Kind::kForm == FlagForm::kPairs) {
      for (const auto& [name, value] : json.Members())
        FieldOf(settings, field)[name] = kind.each.Read(value, folder);
    } else {
      FieldOf(settings, field) = static_cast<T>(kind.Read(json, folder));
    }
  };
  row.parse = [=](const Strings& values, JobSettings& settings) {
    if constexpr (Kind::kForm == FlagForm::kPairs) {
      for (const std::string& pair : values) {
        // A tensor's name may hold a '=', but what is given to it does not.
        const auto [name, text] = llvm::StringRef(pair).rsplit('=');
        FieldOf(settings, field)[name.str()] =
            kind.each.Parse(text.str(), FlagFor(key) + " " + pair);
      }
    } else if constexpr (Kind::kForm == FlagForm::kList) {
      FieldOf(settings, field) = values;
    } else {
      FieldOf(settings, field) = static_cast<T>(kind.Parse(values.back(), FlagFor(key)));
    }
  };
  row.write = [=](const JobSettings& settings) {
    const T& value = FieldOf(settings, field);
    return value == T() ? Json() : kind.Write(value);
  };
  return row;
}

}  // namespace tenon::setting_kinds
