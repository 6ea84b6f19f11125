#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "pass_builder/pipeline.h"
#include "pass_builder/settings.h"
#include "support/files.h"
#include "support/json_reader.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr int64_t kVersion = 1;
// Of a pass in nested groups, whose rounds multiply.
constexpr int64_t kMaxTotalRounds = 1'000'000;
constexpr size_t kMaxExtendsDepth = 64;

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

struct PipelineFile {
  JsonReader json;
  std::string folder;
};

void CheckKeys(const JsonReader& file) {
  // First, since a later version may have keys that this one lacks.
  if (const auto version = file.Find("version"); version && version->Int() != kVersion) {
    throw Unimplemented("{}: this tenon reads pipeline files of version {}, not {}",
                        version->place(), kVersion, version->Int());
  }
  std::vector<std::string> keys = {"$schema",         "version", "extends", "target",  "passes",
                                   "analysis_passes", "edits",   "rules",   "plugins", "skip",
                                   "no_passes"};
  for (const Setting& setting : AllSettings()) keys.push_back(setting.key);
  file.AllowKeys(keys);
}

// A file with all that it extends, at any remove.
struct Lineage {
  void Add(const std::string& text, const std::string& name) {
    const PipelineFile file = {JsonReader::Parse(text, name),
                               std::string(llvm::sys::path::parent_path(name))};
    CheckKeys(file.json);
    if (const auto bases = file.json.Find("extends")) {
      open.push_back(Locate(name).path);
      for (const JsonReader& base : bases->IsArray() ? bases->Items() : std::vector{*bases})
        AddBase(base, ResolvePath(base.String(), file.folder));
      open.pop_back();
    }
    files.push_back(file);
  }

  void AddBase(const JsonReader& place, const std::string& path) {
    std::string identity;
    std::string text;
    try {
      identity = Locate(path).path;
      if (const auto first = std::ranges::find(open, identity); first != open.end()) {
        throw InvalidArgument("the files extend each other in a circle: {} -> {}",
                              Join({first, open.end()}, " -> "), identity);
      }
      if (open.size() > kMaxExtendsDepth)
        throw ResourceExhausted("files extend each other more than {} deep", kMaxExtendsDepth);
      if (llvm::is_contained(base_paths, identity)) return;
      text = ReadTextFile(path);
    } catch (const Error& error) {
      throw error.At(place.place());
    }
    base_paths.push_back(identity);
    Add(text, path);
  }

  // Each once, after those that it extends.
  std::vector<PipelineFile> files;
  std::vector<std::string> base_paths;
  // The files that are being read, outermost first.
  std::vector<std::string> open;
};

void ReadPlugins(const PipelineFile& file, Pipeline& pipeline) {
  const std::optional<JsonReader> list = file.json.Find("plugins");
  if (!list) return;
  for (const JsonReader& json : list->Items()) {
    const std::string path = ResolvePath(json.String(), file.folder);
    std::erase_if(pipeline.plugins, [&](const PluginPath& old) { return old.path == path; });
    pipeline.plugins.push_back({path, json.place()});
  }
}

// That of the last file which names one, so that every file edits that target's list.
void ReadTarget(const std::vector<PipelineFile>& files, const TargetSetter& set_target) {
  for (const PipelineFile& file : llvm::reverse(files)) {
    const std::optional<JsonReader> target = file.json.Find("target");
    if (!target) continue;
    const std::string name = target->String();
    try {
      return set_target(IsTargetFile(name) ? ResolvePath(name, file.folder) : name);
    } catch (const Error& error) {
      throw error.At(target->place());
    }
  }
}

// Reads one file's lists, rules and settings.
class PipelineReader {
 public:
  PipelineReader(std::string folder, bool is_base, Pipeline& pipeline)
      : folder_(std::move(folder)),
        is_base_(is_base),
        pipeline_(pipeline),
        builder_(pipeline.builder) {}

  void Read(const JsonReader& file) {
    if (const auto none = file.Find("no_passes"); none && none->Bool()) {
      if (file.Find("passes")) throw none->Invalid("it cannot be given beside 'passes'");
      builder_.ClearPasses();
    }
    if (const auto passes = file.Find("passes")) builder_.SetEntries(Entries(*passes));
    if (const auto passes = file.Find("analysis_passes")) {
      builder_.SetAnalysisPasses({});
      for (const JsonReader& pass : passes->Items()) AppendAnalysis(pass);
    }
    if (const auto edits = file.Find("edits")) {
      for (const JsonReader& edit : edits->Items()) ApplyEdit(edit);
    }
    if (const auto passes = file.Find("skip")) {
      for (const JsonReader& pass : passes->Items()) pipeline_.Skip(pass.String(), pass.place());
    }
    if (file.Find("debug")) builder_.TurnOnDebug();
    if (const auto rules = file.Find("rules")) ReadRules(*rules);
    for (const Setting& setting : AllSettings()) {
      if (const auto json = file.Find(setting.key))
        setting.read(*json, folder_, pipeline_.settings);
    }
  }

 private:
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
      pipeline_.Skip(edit.At("delete").String(), edit.At("delete").place());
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
      // A shared file may offer rules that this job leaves unused, which is worth no warning.
      if (is_base_) pipeline_.mentions.push_back({json.place(), {rules.back().name}});
    }
    pipeline_.rules.insert(pipeline_.rules.end(), rules.begin(), rules.end());
  }

  std::string folder_;
  bool is_base_;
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

void Pipeline::Skip(const std::string& pass, const std::string& place) {
  mentions.push_back({place, ParsePassEntry(pass)});
  builder.DeletePass(pass);
}

bool IsTargetFile(const std::string& target) {
  return llvm::StringRef(target).ends_with_insensitive(".json") || llvm::is_contained(target, '/');
}

void ReadPipeline(const std::string& text, const std::string& name, const std::string& target,
                  const TargetSetter& set_target, Pipeline& pipeline) {
  Lineage lineage;
  lineage.Add(text, name);
  llvm::append_range(pipeline.files, lineage.base_paths);
  for (const PipelineFile& file : lineage.files) ReadPlugins(file, pipeline);
  target.empty() ? ReadTarget(lineage.files, set_target) : set_target(target);
  for (const PipelineFile& file : lineage.files)
    PipelineReader(file.folder, &file != &lineage.files.back(), pipeline).Read(file.json);
}

}  // namespace tenon
