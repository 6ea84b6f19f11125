// A whole job as data, and its JSON form.
#pragma once

#include <functional>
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
  // Moves the builder to a target's default IR list, keeping its edits, and puts the target's
  // `stages` after ir_analysis_pass, in place of the last target's.
  void SetTarget(const std::string& name, const PassList& passes,
                 const std::vector<std::string>& stages);
  // Deletes every occurrence. `place` is named if no such pass is registered.
  void Skip(const std::string& pass, const std::string& place);

  // Empty until set.
  std::string target;
  std::vector<std::string> target_stages;
  PassBuilder builder{{}};
  JobSettings settings;
  std::vector<Mention> mentions;
  std::vector<WrittenRule> rules;
  std::vector<PluginPath> plugins;
  // The pipeline files that have been applied, which no output may overwrite.
  std::vector<std::string> files;
};

// Whether a target's name is the path of a file: it ends in ".json", or has a folder.
bool IsTargetFile(const std::string& target);

// Applies the text of a pipeline file on top of `pipeline`, after the files that it extends. Errors
// call it `name`, and paths are relative to that. `set_target` is called once the plugins are
// listed, since one of them may define the target. A `target` that is not empty outranks the
// files'.
void ReadPipeline(const std::string& text, const std::string& name, const std::string& target,
                  const std::function<void(const std::string&)>& set_target, Pipeline& pipeline);

// A file that gives the same job, from any folder.
std::string PipelineJson(const Pipeline& pipeline);

}  // namespace tenon
