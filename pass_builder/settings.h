// The one table of a job's settings. A row gives a setting its key in pipeline files, its Python
// keyword, its flag and its schema.
#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "pass_builder/job_settings.h"
#include "support/json_reader.h"

namespace tenon {

// What stands after a flag.
enum class FlagForm : std::uint8_t {
  kSwitch,  // Nothing.
  kValue,
  kList,  // Values between commas.
  kPairs  // NAME=VALUE, once for each name.
};

// Which commands take a flag: those that read a model, that change its interface, that run
// passes, that can verify their result, that compare outputs, or that write parts.
enum class SettingGroup : std::uint8_t {
  kModel,
  kSurgery,
  kPipeline,
  kVerification,
  kComparison,
  kCompiler
};

struct Setting {
  std::string key;
  SettingGroup group;
  std::string doc;
  FlagForm form;
  // Its value as --help shows it.
  std::string example;
  // In JSON Schema.
  std::function<nlohmann::ordered_json()> schema;
  // A path is relative to `folder`.
  std::function<void(const JsonReader& json, const std::string& folder, JobSettings&)> read;
  // Takes all that was given with the flag.
  std::function<void(const std::vector<std::string>& values, JobSettings&)> parse;
  // Null while it has its default.
  std::function<nlohmann::ordered_json(const JobSettings&)> write;
};

const std::vector<Setting>& AllSettings();

// "--external-data" for "external_data".
std::string FlagFor(std::string key);

// `written` as an absolute path, if it is relative to `folder`.
std::string ResolvePath(const std::string& written, const std::string& folder);

}  // namespace tenon
