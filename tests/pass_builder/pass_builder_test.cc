#include "pass_builder/pass_builder.h"

#include <algorithm>

#include "api/config.h"
#include "tests/harness/harness.h"
#include "tests/harness/jobs.h"

namespace tenon::testing {
namespace {

using Names = std::vector<std::string>;

TEST_CASE("entries are appended, inserted and deleted as in Paddle") {
  PassBuilder builder({"a", "b", "a"});
  builder.AppendPass("c");
  builder.InsertPass(4, "d");
  builder.InsertPass(2, "e");
  CHECK(builder.AllPasses() == Names{"a", "b", "e", "a", "c", "d"});
  builder.DeletePass(3);
  CHECK(builder.AllPasses() == Names{"a", "b", "e", "c", "d"});
  builder.AppendPass("a");
  builder.DeletePass("a");
  CHECK(builder.DebugString() == "  - b\n  - e\n  - c\n  - d\n");
  CHECK(builder.GetPassIndex("c") == 2);
  CHECK(builder.GetPassIndex("a") == static_cast<size_t>(-1));
  builder.ClearPasses();
  CHECK(builder.DebugString().empty());
  CHECK(builder.GetAllDeletedPasses() == std::unordered_set<std::string>{"a"});
}

TEST_CASE("a bad index throws, and deleting what is not listed warns") {
  PassBuilder builder({"a"});
  CHECK_ERROR(builder.InsertPass(2, "b"), "(OutOfRange)");
  CHECK_ERROR(builder.DeletePass(1), "(OutOfRange)");
  std::string warning;
  builder.logger().SetSink([&](LogLevel, std::string_view message) { warning = message; });
  builder.DeletePass("b");
  CHECK(warning.starts_with("'b' is not in the list"));
}

TEST_CASE("turning on debug twice is the same as once") {
  PassBuilder builder({"x"});
  builder.SetPasses({"a", "b"});
  builder.TurnOnDebug();
  builder.TurnOnDebug();
  CHECK(builder.AllPasses() == Names{"a", "graph_viz_pass", "b", "graph_viz_pass"});
}

bool HasEntries(const PassBuilder& builder, const Names& spellings) {
  const std::function<bool(const PassEntry&, const PassEntry&)> same = [&](auto& a, auto& b) {
    return a.name == b.name && std::ranges::equal(a.group, b.group, same);
  };
  return std::ranges::equal(builder.entries(), PassBuilder(spellings).entries(), same);
}

TEST_CASE("names reach into groups") {
  PassBuilder builder({"a", "repeat(b+repeat(c+d))"});
  builder.InsertAfter("c", {"e"});
  builder.DeletePass("b");
  CHECK(HasEntries(builder, {"a", "repeat(repeat(c+e+d))"}));
  for (const char* pass : {"c", "d", "e"}) builder.DeletePass(pass);
  CHECK(HasEntries(builder, {"a"}));
}

TEST_CASE("an index means one pass, inside a group too") {
  PassBuilder builder({"a", "repeat(b+repeat(c+d))", "e"});
  CHECK(builder.AllPasses() == Names{"a", "b", "c", "d", "e"});
  CHECK(builder.DebugString() == "  - a\n  - b\n  - c\n  - d\n  - e\n");
  CHECK(builder.GetPassIndex("d") == 3);
  CHECK(builder.GetPassIndex("repeat(c+d)") == 2);
  builder.InsertPass(4, "after");
  builder.InsertPass(3, "inner");
  builder.InsertPass(2, "outer");
  builder.InsertPass(1, "before");
  CHECK(HasEntries(builder, {"a", "before", "repeat(b+outer+repeat(c+inner+d))", "after", "e"}));
  for (const char* pass : {"inner", "c", "d"}) builder.DeletePass(builder.GetPassIndex(pass));
  CHECK(HasEntries(builder, {"a", "before", "repeat(b+outer)", "after", "e"}));
}

TEST_CASE("deleting at a pass's index deletes that one pass, also after a change of target") {
  Config config, untouched;
  PassBuilder& builder = *config.pass_builder();
  builder.DeletePass(builder.GetPassIndex("constant_folding_pass"));
  config.SetTarget("onnx");
  untouched.SetTarget("onnx");
  Names expected = untouched.pass_builder()->AllPasses();
  expected.erase(std::ranges::find(expected, "constant_folding_pass"));
  CHECK(builder.AllPasses() == expected);
}

TEST_CASE("debugging draws after each pass of a group") {
  PassBuilder builder({"repeat(a+b)"});
  builder.TurnOnDebug();
  builder.TurnOnDebug();
  CHECK(HasEntries(builder, {"repeat(a+graph_viz_pass+b+graph_viz_pass)"}));
}

TEST_CASE("a pipeline file's index counts a group as one") {
  Config config;
  config.LoadPipelineText(R"({"passes": [{"repeat": ["a", "b"]}, {"repeat": ["c", "d"]}, "e"],
                       "edits": [{"delete": 1}, {"insert": "f", "at": 1}]})",
                          "p.json");
  CHECK(HasEntries(*config.pass_builder(), {"repeat(a+b)", "f", "e"}));
}

TEST_CASE("edits carry over to another default list") {
  PassBuilder builder({"a", "b", "c"});
  builder.DeletePass(0);
  builder.InsertPass(1, "mine");
  builder.DeletePass("b");
  builder.AppendPass("b");
  builder.Rebase({{"z"}, {"a"}, {"b"}, {"y"}, {"c"}});
  CHECK(builder.AllPasses() == Names{"z", "y", "mine", "c", "b"});
}

TEST_CASE("the lists start and end as promised") {
  const std::vector<PassEntry> cpu = JobFor("cpu").passes;
  CHECK(cpu.at(0).name == "simplify_with_basic_ops_pass");
  CHECK(cpu.at(1).name == "attention_lstm_fuse_pass");
  CHECK(cpu.back().name == "runtime_context_cache_pass");
  PassBuilder builder({"a"});
  builder.AppendAnalysisPass("mine");
  CHECK(builder.AnalysisPasses() == Names{"ir_graph_build_pass", "ir_graph_clean_pass",
                                          "ir_analysis_pass", "mine", "ir_graph_to_program_pass"});
}

}  // namespace
}  // namespace tenon::testing
