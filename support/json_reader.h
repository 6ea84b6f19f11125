#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/error.h"

namespace tenon {

// A place in a JSON document. Every error names the file and the JSON path.
class JsonReader {
 public:
  // Comments are allowed. A syntax error gives its line; a key that is repeated is an error.
  static JsonReader Parse(const std::string& text, const std::string& file);

  // "pipeline.json: $.edits[2].before".
  const std::string& place() const { return place_; }
  // An InvalidArgument at this place.
  Error Invalid(const std::string& summary) const;

  bool IsBool() const;
  bool IsString() const;
  bool IsNumber() const;
  bool IsArray() const;
  bool IsObject() const;

  // Each throws if the value is of another kind.
  bool Bool() const;
  int64_t Int(int64_t lowest = INT64_MIN, int64_t highest = INT64_MAX) const;
  double Number() const;
  std::string String() const;
  std::vector<std::string> Strings() const;
  std::vector<JsonReader> Items() const;
  std::vector<std::pair<std::string, JsonReader>> Members() const;
  // A string as it is, or anything else as JSON.
  std::string Text() const;

  // Throws for any other key, with the nearest of these.
  void AllowKeys(const std::vector<std::string>& keys) const;
  std::optional<JsonReader> Find(const std::string& key) const;
  JsonReader At(const std::string& key) const;

 private:
  JsonReader(std::shared_ptr<const nlohmann::json> value, std::string place);
  void Expect(bool holds, const char* kind) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string place_;
};

}  // namespace tenon
