#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "pass_builder/pipeline.h"
#include "pass_builder/settings.h"
#include "support/json_reader.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr int64_t kVersion = 1;
// Of a pass in nested groups, whose rounds multiply.
constexpr int64_t kMaxTotalRounds = 1'000'000;

OptionValue OptionOf(const JsonReader& json) {
  if (json.IsBool()) return json.Bool();
  if (json.IsNumber()) {
    const double number = json.Number();
    if (std::trunc(number) == number && std::abs(number) < 0x1p63) return json.Int();
    return number;
  }
  if (json.IsArray()) return json.Strings();
  return json.String();
}

using TargetSetter = std::function<void(const std::string&)>;

class PipelineReader {
 public:
  PipelineReader(const std::string& path, Pipeline& pipeline)
      : folder_(llvm::sys::path::parent_path(path)),
        pipeline_(pipeline),
        builder_(pipeline.builder) {}

  void Read(const JsonReader& file, const std::string& target, const TargetSetter& set_target) {
    // First, since a later version may have keys that this one lacks.
    if (const auto version = file.Find("version"); version && version->Int() != kVersion) {
      throw Unimplemented("{}: this tenon reads pipeline files of version {}, not {}",
                          version->place(), kVersion, version->Int());
    }
    std::vector<std::string> keys = {"$schema",         "version", "target", "passes",
                                     "analysis_passes", "edits",   "rules",  "plugins"};
    for (const Setting& setting : AllSettings()) keys.push_back(setting.key);
    file.AllowKeys(keys);
    if (const auto plugins = file.Find("plugins")) ReadPlugins(*plugins);
    if (!target.empty()) {
      set_target(target);
    } else if (const auto named = file.Find("target")) {
      SetTarget(*named, set_target);
    }
    if (const auto passes = file.Find("passes")) builder_.SetEntries(Entries(*passes));
    if (const auto passes = file.Find("analysis_passes")) {
      builder_.SetAnalysisPasses({});
      for (const JsonReader& pass : passes->Items()) AppendAnalysis(pass);
    }
    if (const auto edits = file.Find("edits")) {
      for (const JsonReader& edit : edits->Items()) ApplyEdit(edit);
    }
    if (file.Find("debug")) builder_.TurnOnDebug();
    if (const auto rules = file.Find("rules")) ReadRules(*rules);
    for (const Setting& setting : AllSettings()) {
      if (const auto json = file.Find(setting.key))
        setting.read(*json, folder_, pipeline_.settings);
    }
  }

 private:
  void SetTarget(const JsonReader& target, const TargetSetter& set_target) const {
    const std::string name = target.String();
    try {
      set_target(IsTargetFile(name) ? ResolvePath(name, folder_) : name);
    } catch (const Error& error) {
      throw error.At(target.place());
    }
  }

  // `outer_rounds` is how often the groups around it may run it.
  PassEntry Entry(const JsonReader& json, int64_t outer_rounds = 1) {
    if (json.IsObject() && json.Find("repeat")) {
      json.AllowKeys({"repeat", "max"});
      const auto max = json.Find("max");
      const int rounds = max ? static_cast<int>(max->Int(1, 1000)) : PassEntry::kDefaultMaxRounds;
      if (outer_rounds * rounds > kMaxTotalRounds) {
        throw ResourceExhausted("{}: nested groups may run more than {} rounds in all",
                                json.place(), kMaxTotalRounds);
      }
      return PassEntry::Repeat(Entries(json.At("repeat"), outer_rounds * rounds), rounds);
    }
    if (json.IsObject()) json.AllowKeys({"name", "options", "repeat"});
    PassEntry entry = ParsePassEntry((json.IsObject() ? json.At("name") : json).String());
    pipeline_.mentions.push_back({json.place(), entry});
    if (const auto options = json.IsObject() ? json.Find("options") : std::nullopt) {
      for (const auto& [name, value] : options->Members())
        entry.options.Set(name, Option(entry.name, name, value));
    }
    return entry;
  }

  OptionValue Option(const std::string& pass, const std::string& name, const JsonReader& value) {
    pipeline_.mentions.push_back({value.place(), {pass, {{name, OptionOf(value)}}}});
    return OptionOf(value);
  }

  std::vector<PassEntry> Entries(const JsonReader& json, int64_t outer_rounds = 1) {
    std::vector<PassEntry> entries;
    for (const JsonReader& item : json.Items()) entries.push_back(Entry(item, outer_rounds));
    return entries;
  }

  void AppendAnalysis(const JsonReader& pass) {
    pipeline_.mentions.push_back({pass.place(), {pass.String()}, /*analysis=*/true});
    builder_.AppendAnalysisPass(pass.String());
  }

  void ApplyEdit(const JsonReader& edit) {
    edit.AllowKeys({"delete", "insert", "before", "after", "at", "append", "append_analysis",
                    "configure", "options"});
    const auto is = [&](const std::vector<std::string>& keys) {
      return edit.Members().size() == keys.size() &&
             std::all_of(keys.begin(), keys.end(),
                         [&](const std::string& key) { return edit.Find(key).has_value(); });
    };
    // Reads the operands first, since their errors have places of their own.
    const auto call = [&](auto method, const auto&... operands) {
      try {
        (builder_.*method)(operands...);
      } catch (const Error& error) {
        throw error.At(edit.place());
      }
    };
    if (is({"delete"}) && edit.At("delete").IsNumber()) {
      call(&PassBuilder::DeleteAtTopLevel, edit.At("delete").Int(0));
    } else if (is({"delete"})) {
      pipeline_.mentions.push_back(
          {edit.At("delete").place(), ParsePassEntry(edit.At("delete").String())});
      builder_.DeletePass(edit.At("delete").String());
    } else if (is({"insert", "before"})) {
      call(&PassBuilder::InsertBefore, edit.At("before").String(), Entry(edit.At("insert")));
    } else if (is({"insert", "after"})) {
      call(&PassBuilder::InsertAfter, edit.At("after").String(), Entry(edit.At("insert")));
    } else if (is({"insert", "at"})) {
      call(&PassBuilder::InsertAtTopLevel, edit.At("at").Int(0), Entry(edit.At("insert")));
    } else if (is({"append"})) {
      builder_.AppendEntry(Entry(edit.At("append")));
    } else if (is({"append_analysis"})) {
      AppendAnalysis(edit.At("append_analysis"));
    } else if (is({"configure", "options"})) {
      const std::string pass = edit.At("configure").String();
      for (const auto& [name, value] : edit.At("options").Members())
        call(&PassBuilder::SetOption, pass, name, Option(pass, name, value));
    } else {
      throw edit.Invalid("this is not one edit")
          .WithHint(
              "An edit is 'delete', 'append', 'append_analysis', 'configure' with 'options', or "
              "'insert' with one of 'before', 'after' and 'at'.");
    }
  }

  // A file's rules take the place of an earlier file's of the same name.
  void ReadRules(const JsonReader& list) {
    std::vector<WrittenRule> rules;
    for (const JsonReader& json : list.Items()) {
      rules.push_back({json.At("name").String(), std::make_shared<const JsonReader>(json)});
      std::erase_if(pipeline_.rules,
                    [&](const WrittenRule& old) { return old.name == rules.back().name; });
    }
    pipeline_.rules.insert(pipeline_.rules.end(), rules.begin(), rules.end());
  }

  void ReadPlugins(const JsonReader& list) {
    for (const JsonReader& json : list.Items()) {
      const std::string path = ResolvePath(json.String(), folder_);
      std::erase_if(pipeline_.plugins, [&](const PluginPath& old) { return old.path == path; });
      pipeline_.plugins.push_back({path, json.place()});
    }
  }

  std::string folder_;
  Pipeline& pipeline_;
  PassBuilder& builder_;
};

}  // namespace

void Pipeline::SetTarget(const std::string& name, const PassList& passes,
                         const std::vector<std::string>& stages) {
  builder.Rebase(passes);
  target = name;
  if (stages == target_stages) return;
  std::vector<std::string> list = builder.AnalysisPasses();
  for (const std::string& stage :
       llvm::concat<const std::string>(std::as_const(target_stages), stages))
    std::erase(list, stage);
  if (const auto at = std::ranges::find(list, "ir_analysis_pass"); at != list.end())
    list.insert(at + 1, stages.begin(), stages.end());
  builder.SetAnalysisPasses(std::move(list));
  target_stages = stages;
}

bool IsTargetFile(const std::string& target) {
  return llvm::StringRef(target).ends_with_insensitive(".json") || llvm::is_contained(target, '/');
}

void ReadPipeline(const std::string& text, const std::string& name, const std::string& target,
                  const TargetSetter& set_target, Pipeline& pipeline) {
  PipelineReader(name, pipeline).Read(JsonReader::Parse(text, name), target, set_target);
}

}  // namespace tenon
