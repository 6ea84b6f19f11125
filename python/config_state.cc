// A Config as plain Python values, for pickling. What it holds of Python's own, such as passes and
// calibration data, is tenon/config.py's to keep.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <nlohmann/json.hpp>

#include "pass_builder/settings.h"
#include "python/arrays.h"

namespace tenon::python {
namespace {

using Strings = std::vector<std::string>;
using State = nb::typed<nb::dict, nb::str, nb::any>;

template <typename Items, typename Convert>
nb::list ListOf(const Items& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

nb::tuple FromEntry(const PassEntry& entry) {
  return nb::make_tuple(entry.name, entry.options.values(), ListOf(entry.group, FromEntry),
                        entry.max_rounds);
}

PassEntry ToEntry(nb::handle state) {
  const auto [name, options, group, rounds] =
      nb::cast<std::tuple<std::string, std::map<std::string, OptionValue>, nb::list, int>>(state);
  PassEntry entry = {.name = name, .max_rounds = rounds};
  for (const auto& [option, value] : options) entry.options.Set(option, value);
  for (const nb::handle member : group) entry.group.push_back(ToEntry(member));
  return entry;
}

nb::tuple FromEdit(const ListEdit& edit) {
  return nb::make_tuple(static_cast<int>(edit.kind), ListOf(edit.entries, FromEntry), edit.pass,
                        edit.occurrence, edit.index, edit.top_level);
}

ListEdit ToEdit(nb::handle state) {
  const auto [kind, entries, pass, occurrence, index, top_level] =
      nb::cast<std::tuple<int, nb::list, std::string, size_t, size_t, bool>>(state);
  ListEdit edit = {static_cast<ListEdit::Kind>(kind), {}, pass, occurrence, index, top_level};
  for (const nb::handle entry : entries) edit.entries.push_back(ToEntry(entry));
  return edit;
}

std::string SettingsJson(const JobSettings& settings) {
  auto json = nlohmann::ordered_json::object();
  for (const Setting& setting : AllSettings()) {
    if (auto value = setting.write(settings); !value.is_null()) json[setting.key] = value;
  }
  return json.dump();
}

nb::object ModelOf(const Config& config, const std::string& folder) {
  if (const auto& bytes = config.model_buffer()) return nb::bytes(bytes->data(), bytes->size());
  const std::string& path = config.model_path();
  return nb::cast(path.empty() ? path : ResolvePath(path, folder));
}

// Paths that are relative to `folder` come out absolute.
State StateOf(const Config& config, const std::string& folder) {
  const Pipeline& pipeline = config.pipeline();
  JobSettings settings = pipeline.settings;
  if (settings.engine.find('/') != std::string::npos)
    settings.engine = ResolvePath(settings.engine, folder);
  State state;
  state["model"] = ModelOf(config, folder);
  state["target"] =
      IsTargetFile(pipeline.target) ? ResolvePath(pipeline.target, folder) : pipeline.target;
  state["settings"] = SettingsJson(settings);
  state["edits"] = ListOf(pipeline.builder.edits(), FromEdit);
  state["analysis_passes"] = pipeline.builder.AnalysisPasses();
  state["pipeline_files"] = pipeline.files;
  state["mentions"] = ListOf(pipeline.mentions, [](const Mention& mention) {
    return nb::make_tuple(mention.place, FromEntry(mention.entry), mention.analysis);
  });
  state["rules"] = ListOf(pipeline.rules, [](const WrittenRule& rule) {
    return nb::make_tuple(rule.name, rule.json->Text(), rule.json->place());
  });
  state["plugins"] = ListOf(pipeline.plugins, [](const PluginPath& plugin) {
    return nb::make_tuple(plugin.path, plugin.place);
  });
  state["data"] = ListOf(config.verification_inputs(), [](const auto& inputs) {
    nb::dict arrays;
    for (const auto& [name, tensor] : inputs) arrays[nb::cast(name)] = CopyToArray(tensor);
    return arrays;
  });
  return state;
}

// Gives a new Config all of a state but its model and data, which have setters of their own.
void Restore(Config& config, const State& state) {
  Pipeline& pipeline = config.pipeline();
  pipeline.files = nb::cast<Strings>(state["pipeline_files"]);
  for (const nb::handle plugin : state["plugins"]) {
    const auto [path, place] = nb::cast<std::pair<std::string, std::string>>(plugin);
    pipeline.plugins.push_back({path, place});
  }
  for (const nb::handle rule : state["rules"]) {
    const auto [name, text, place] =
        nb::cast<std::tuple<std::string, std::string, std::string>>(rule);
    pipeline.rules.push_back(
        {name, std::make_shared<const JsonReader>(JsonReader::Parse(text, place))});
  }
  for (const nb::handle mention : state["mentions"]) {
    const auto [place, entry, analysis] =
        nb::cast<std::tuple<std::string, nb::tuple, bool>>(mention);
    pipeline.mentions.push_back({place, ToEntry(entry), analysis});
  }
  for (const nb::handle edit : state["edits"]) pipeline.builder.Apply(ToEdit(edit));
  if (const auto target = nb::cast<std::string>(state["target"]); !target.empty())
    config.SetTarget(target);
  pipeline.builder.SetAnalysisPasses(nb::cast<Strings>(state["analysis_passes"]));
  const JsonReader settings =
      JsonReader::Parse(nb::cast<std::string>(state["settings"]), "settings");
  for (const Setting& setting : AllSettings()) {
    if (const auto json = settings.Find(setting.key)) setting.read(*json, "", pipeline.settings);
  }
}

}  // namespace

void BindConfigState() {
  nb::borrow<nb::class_<Config>>(nb::type<Config>())
      .def("_assign", [](Config& self, const Config& other) { self = other; })
      .def("_state", StateOf, "folder"_a)
      .def("_restore", Restore, "state"_a);
}

}  // namespace tenon::python
