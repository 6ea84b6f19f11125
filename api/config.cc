#include "api/config.h"

#include <llvm/ADT/STLExtras.h>

#include <utility>

#include "api/builtins.h"
#include "api/make_job.h"
#include "support/files.h"

namespace tenon {

Config::Config(std::string model_path) : model_path_(std::move(model_path)) {
  pipeline_.builder.Rebase(Builtins()->GetTarget("cpu").passes());
}

void Config::SetModel(std::string path) {
  model_path_ = std::move(path);
  model_bytes_.reset();
  weight_bytes_.reset();
}

void Config::SetModelBuffer(std::string bytes) {
  model_path_.clear();
  model_bytes_ = std::make_shared<const std::string>(std::move(bytes));
  weight_bytes_.reset();
}

void Config::SetModelBuffer(std::string program, std::string parameters) {
  SetModelBuffer(std::move(program));
  weight_bytes_ = std::make_shared<const std::string>(std::move(parameters));
}

void Config::SetTarget(const std::string& target) {
  // Plugins are loaded this early only if the target may be theirs.
  const bool is_builtin = llvm::is_contained(Builtins()->TargetNames(), target);
  const TargetDef def = (is_builtin ? Builtins() : MakeRegistry(*this))->GetTarget(target);
  pipeline_.SetTarget(target, def.passes(), def.stages());
}

void Config::LoadPipeline(const std::string& path, const std::string& target) {
  LoadPipelineText(ReadTextFile(path), path, target);
  pipeline_.files.push_back(Locate(path).path);
}

void Config::LoadPipelineText(const std::string& text, const std::string& name,
                              const std::string& target) {
  Config edited = *this;
  const auto set_target = [&](const std::string& chosen) { edited.SetTarget(chosen); };
  ReadPipeline(text, name, target, set_target, edited.pipeline_);
  pipeline_ = std::move(edited.pipeline_);
}

}  // namespace tenon
