#include "passes/debug/dump_index.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "ir/printer.h"
#include "passes/debug/dump_files.h"
#include "support/files.h"
#include "support/make_error.h"
#include "viz/cards.h"
#include "viz/dot.h"
#include "viz/page.h"

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;

constexpr std::string_view kGraphViz = "graph_viz_pass";

bool Draws(std::span<const PassEntry> entries) {
  return std::ranges::any_of(
      entries, [](const PassEntry& e) { return e.name == kGraphViz || Draws(e.group); });
}

std::string Link(const std::string& file) {
  std::string address;
  for (const char c : file)
    address += llvm::isAlnum(c) || c == '_' || c == '.' ? std::string(1, c) : "%" + llvm::toHex(c);
  return Format(R"( The whole graph is in <a href="{}">{}</a>.)", address, EscapeMarkup(file));
}

class Index : public DumpIndex {
 public:
  Index(const PassRegistry& passes, const PassEnvironment& environment, std::string title)
      : passes_(passes),
        folder_(DumpFolder(environment)),
        logger_(environment.logger),
        title_(std::move(title)) {}

  void BeforePass(const std::string& pass, const Model& model) override {
    drawing_ = pass == kGraphViz;
    if (snapshot_) return;
    snapshot_ = model.Clone();
    text_ = Print(model);
  }

  void AfterPass(const PassRecord& run, const Model& model) override {
    if (std::exchange(drawing_, false)) {
      if (!steps_.empty() && !steps_.back().dump) steps_.back().dump = dumps_;
      ++dumps_;
      return;
    }
    if (run.rewrites == 0) {
      idle_.push_back(Format("{} {}", runs_++, run.name));
      return;
    }
    const std::string before = std::exchange(text_, Print(model));
    std::string cards = cards_.OfChanges(*snapshot_, model);
    cards += cards_.OfText(before, text_);
    steps_.push_back({runs_++, run, std::move(cards), std::nullopt});
    snapshot_ = model.Clone();
  }

  void Write(const std::string& failure) override {
    // A folder in which a dump was refused stays as it is.
    if (drawing_) return;
    std::map<std::string, std::string> files;
    for (const std::string& name : ListDumps(folder_)) files[name.substr(0, name.find('_'))] = name;
    std::string rows, sections;
    for (const Step& step : steps_) {
      const PassRecord& run = step.run;
      const std::string name = Format("{} {}", step.number, EscapeMarkup(run.name));
      const auto file = step.dump ? files.find(std::to_string(*step.dump)) : files.end();
      rows += Format(R"(<tr><td><a href="#run{}">{}</a><td>{}<td>{})", step.number, name,
                     run.rewrites, run.nodes_after);
      sections +=
          Format(R"(<section id="run{}"><h2>{} <small>{}, {} → {} nodes</small></h2>)"
                 R"(<p class="note">{}{}</p>{}</section>)",
                 step.number, name, Plural(run.rewrites, "rewrite", "rewrites"), run.nodes_before,
                 run.nodes_after, EscapeMarkup(passes_.Get(run.name).purpose()),
                 file == files.end() ? "" : Link(file->second), step.cards);
    }
    if (!failure.empty())
      sections += Format("<h2>The run stopped here</h2><p>{}</p>", EscapeMarkup(failure));
    const std::string body = Format(
        R"(<main><nav><h2>{} of {} changed the graph</h2><table><tr><th>pass<th>rewrites<th>nodes)"
        R"({}</table>{}</nav><div>{}</div></main>)",
        steps_.size(), Plural(runs_, "pass", "passes"), rows,
        Cards().List(Format("{} changed nothing", idle_.size()), idle_), sections);
    logger_.Info("--- wrote " + WriteDump(folder_, FreeName(), HtmlPage(title_, body)));
  }

 private:
  // A run of a pass that changed the graph.
  struct Step {
    size_t number;
    PassRecord run;
    std::string cards;
    // The first that shows its result.
    std::optional<size_t> dump;
  };

  // A page that is there by now is the user's.
  std::string FreeName() const {
    std::string name = "index.html";
    for (int n = 2; fs::exists(Format("{}/{}", folder_, name)); ++n)
      name = Format("index{}.html", n);
    if (name != "index.html")
      logger_.Warn(Format("'{}' has an index.html of yours, so the index is {}.", folder_, name));
    return name;
  }

  const PassRegistry& passes_;
  const std::string folder_;
  const Logger logger_;
  const std::string title_;
  // The graph after the latest step.
  std::unique_ptr<Model> snapshot_;
  std::string text_;
  Cards cards_;
  std::vector<Step> steps_;
  std::vector<std::string> idle_;
  size_t runs_ = 0;
  size_t dumps_ = 0;
  bool drawing_ = false;
};

void RemoveDumps(const std::string& folder) {
  for (const std::string& name : ListDumps(folder)) {
    const std::string path = Format("{}/{}", folder, name);
    if (const std::error_code code = fs::remove(path)) throw FileError(code, "remove", path);
  }
}

}  // namespace

std::unique_ptr<DumpIndex> DumpIndex::Start(std::span<const PassEntry> entries,
                                            const PassRegistry& passes,
                                            const PassEnvironment& environment, std::string title) {
  if (!environment.debug_dir.empty()) RemoveDumps(KernelFolder(environment.debug_dir));
  if (!Draws(entries)) return nullptr;
  RemoveDumps(DumpFolder(environment));
  return std::make_unique<Index>(passes, environment, std::move(title));
}

}  // namespace tenon
