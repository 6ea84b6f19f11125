#include "pass_builder/pass_builder.h"

#include "pass_builder/default_lists.h"
#include "tests/harness/harness.h"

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

TEST_CASE("a group is one entry, which names reach into") {
  PassBuilder builder({"a", "repeat(b+repeat(c+d))"});
  CHECK(builder.GetPassIndex("d") == 1);
  builder.InsertAfter("c", {"e"});
  builder.DeletePass("b");
  CHECK(builder.AllPasses() == Names{"a", "repeat(repeat(c+e+d))"});
  for (const char* pass : {"c", "d", "e"}) builder.DeletePass(pass);
  CHECK(builder.AllPasses() == Names{"a"});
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
  const std::vector<PassEntry> cpu = DefaultPasses("cpu");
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
