#include "cli/report_writer.h"

#include "api/remarks.h"
#include "cli/layer_report.h"
#include "cli/output.h"
#include "support/files.h"
#include "support/make_error.h"
#include "viz/cards.h"
#include "viz/dot.h"
#include "viz/page.h"

namespace tenon::cli {
namespace {

std::string Row(const PassRecord& run, size_t index) {
  const std::string name = EscapeMarkup(run.name);
  return Format("<tr><td>{}<td>{}<td>{}<td>{:.1f}\n",
                run.rewrites > 0 ? Format(R"(<a href="#run{}">{}</a>)", index, name) : name,
                run.rewrites, run.nodes_after, run.ms);
}

std::string LayerTable(const PassRecord& run) {
  std::string html;
  for (const std::vector<std::string>& row : LayerRows(run)) {
    const char* tag = html.empty() ? "<th>" : "<td>";
    html += "<tr>";
    for (const std::string& cell : row) html += tag + EscapeMarkup(cell);
  }
  return Format("<details><summary>{}</summary><table>{}</table></details>",
                Plural(run.layers.size(), "layer", "layers"), html);
}

std::string Overview(const Report& report) {
  const std::string head = "<table><tr><th>pass<th>rewrites<th>nodes<th>ms\n";
  std::string busy;
  std::string every;
  double ms = 0;
  for (size_t i = 0; i < report.passes.size(); ++i) {
    if (report.passes[i].rewrites > 0) busy += Row(report.passes[i], i);
    every += Row(report.passes[i], i);
    ms += report.passes[i].ms;
  }
  return Format(
      R"(<nav><h2>{} → {} nodes</h2><p class="note">The passes took {:.0f} ms. )"
      R"(<a href="#misses">Near misses</a></p>{}{}</table><details><summary>All {}</summary>{}{})"
      R"(</table></details><p class="note">Drag a drawing to pan; Ctrl and scroll to zoom.</p></nav>)",
      report.nodes_before, report.nodes_after, ms, head, busy,
      Plural(report.passes.size(), "run", "runs"), head, every);
}

}  // namespace

class ReportWriter::Page : public PassObserver {
 public:
  explicit Page(const Job& job)
      : title_(Format("{}, for target {}", job.model_path, job.environment.target.name)),
        registry_(job.registry) {}

  void BeforePass(const std::string& /*pass*/, const Model& model) override {
    if (!snapshot_) snapshot_ = model.Clone();
  }

  void AfterPass(const PassRecord& run, const Model& model) override {
    const size_t index = runs_++;
    if (run.rewrites == 0) return;
    sections_ +=
        Format(R"(<section id="run{}"><h2>{} <small>{}, {} → {} nodes, {:.1f} ms</small></h2>)"
               R"(<p class="note">{}</p>)",
               index, EscapeMarkup(run.name), Plural(run.rewrites, "rewrite", "rewrites"),
               run.nodes_before, run.nodes_after, run.ms,
               EscapeMarkup(registry_->passes().Get(run.name).purpose()));
    if (!run.layers.empty()) sections_ += LayerTable(run);
    sections_ += cards_.OfChanges(*snapshot_, model) + "</section>\n";
    snapshot_ = model.Clone();
  }

  std::string Html(const Report& report) {
    std::string misses;
    const std::vector<Remark> remarks =
        FinalRemarks(report, snapshot_ ? KeysOf(*snapshot_) : NodeKeys());
    for (const RemarkGroup& group : GroupRemarks(remarks)) {
      if (!group[0]->applied) misses += MissCard(group);
    }
    return HtmlPage(title_, Format(R"(<main>{}<div>{}<section id="misses"><h2>Near misses</h2>)"
                                   R"(<p class="note">{}</p>{}</section></div></main>)",
                                   Overview(report), sections_,
                                   misses.empty() ? "No pattern nearly matched."
                                                  : "Where a pattern matched, and the first of its "
                                                    "conditions that failed.",
                                   misses));
  }

 private:
  std::string MissCard(const RemarkGroup& group) {
    const Remark& first = *group[0];
    std::vector<std::string> lines;
    for (size_t i = 1; i < group.size(); ++i)
      lines.push_back(Format("{}: {}", group[i]->node, group[i]->detail));
    return Format(R"(<div class="item"><h3>{}: {} <small>at {}</small></h3>{}{}</div>)",
                  EscapeMarkup(first.pass), EscapeMarkup(first.condition), EscapeMarkup(first.node),
                  EscapeMarkup(first.detail),
                  lines.empty() ? "" : cards_.List(Format("And at {} more", lines.size()), lines));
  }

  std::string title_;
  std::shared_ptr<const Registry> registry_;
  // The graph after the latest run that changed it.
  std::unique_ptr<Model> snapshot_;
  std::string sections_;
  size_t runs_ = 0;
  Cards cards_;
};

ReportWriter::ReportWriter(const Arguments& arguments, Job& job) : path_(arguments.report) {
  if (!path_.ends_with(".html")) return;
  page_ = std::make_unique<Page>(job);
  job.observers.push_back(page_.get());
  job.collect_remarks = true;
}

ReportWriter::~ReportWriter() = default;

void ReportWriter::Write(const Report& report) const {
  if (!path_.empty())
    WriteFile(path_, page_ ? page_->Html(report) : JsonText(ReportJson(report)), FileRole::kReport);
}

}  // namespace tenon::cli
