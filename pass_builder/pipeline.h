// A whole job as data, and its JSON form.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pass_builder/job_settings.h"
#include "pass_builder/pass_builder.h"

namespace tenon {

// A pass that a file names. It is checked once all passes are registered.
struct Mention {
  // The file and JSON path.
  std::string place;
  PassEntry entry;
  bool analysis = false;
};

class JsonReader;

// An entry of a file's `rules`. It is compiled once all operators are registered.
struct WrittenRule {
  std::string name;
  std::shared_ptr<const JsonReader> json;
};

// An entry of a file's `plugins`.
struct PluginPath {
  std::string path;
  // The file and JSON path.
  std::string place = "plugin";
};

struct Pipeline {
  // Until a target is set, the list is that of "cpu".
  Pipeline();

  // Moves the builder to the target's default list, keeping its edits.
  void SetTarget(const std::string& name);

  // Empty until set.
  std::string target;
  PassBuilder builder;
  JobSettings settings;
  std::vector<Mention> mentions;
  std::vector<WrittenRule> rules;
  std::vector<PluginPath> plugins;
  // The pipeline files that have been applied, which no output may overwrite.
  std::vector<std::string> files;
};

// Applies a pipeline file on top of `pipeline`, which is left as it was if the file is faulty. A
// target that is already set outranks the file's if `keep_target` is true.
void ReadPipelineFile(const std::string& path, Pipeline& pipeline, bool keep_target = false);

// The same for the text of such a file. Errors call it `name`, and paths are relative to that.
void ReadPipelineText(const std::string& text, const std::string& name, Pipeline& pipeline,
                      bool keep_target = false);

// A file that gives the same job, from any folder.
std::string PipelineJson(const Pipeline& pipeline);

}  // namespace tenon
