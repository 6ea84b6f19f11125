#include "viz/changes.h"

#include "rewrite/rewriter.h"
#include "tests/harness/harness.h"
#include "viz/dot.h"

namespace tenon::testing {
namespace {

Node& Named(const Model& model, const std::string& name) {
  Node* node = model.graph().first();
  while (node->source_name() != name) node = node->next();
  return *node;
}

std::vector<std::string> Summaries(const std::vector<Change>& changes) {
  std::vector<std::string> summaries;
  for (const Change& change : changes) summaries.push_back(change.Summary());
  return summaries;
}

TEST_CASE("neighbouring rewrites are told apart, each with what it replaced") {
  const auto model = Parse(R"(g (float[2] x) => (y) {
    a = Abs(x) b = Relu(a) c = Abs(b) d = Relu(c) e = Neg(d) f = Neg(e) y = Exp(f) })");
  const auto before = model->Clone();
  Rewriter rewriter(*model);
  for (const char* name : {"b", "d"}) {
    Node& relu = Named(*model, name);
    Value* x = relu.input(0)->producer()->input(0);
    rewriter.Replace(relu, [&] { return Values{rewriter.Emit("Sign", {x})}; });
  }
  rewriter.Replace(Named(*model, "f"), Named(*model, "e").input(0));
  rewriter.Finish();

  const std::vector<Change> changes = FindChanges(*before, *model);
  REQUIRE(Summaries(changes) ==
          std::vector<std::string>{"Abs, Relu → Sign", "Abs, Relu → Sign", "2 Neg removed"});
  CHECK(changes[1].before.changed[0]->source_name() == "c");
  CHECK(ToDot(changes[1], Side::kAfter).find("was c") != std::string::npos);
  CHECK(changes[2].after.around == std::vector<const Node*>{&Named(*model, "y")});
}

TEST_CASE("a node that stays is a change only if it was edited") {
  const auto model = Parse("g (float[2] x, float[2] z) => (y) { a = Abs(x) y = Exp(a) }");
  const auto before = model->Clone();
  CHECK(FindChanges(*before, *model).empty());
  Rewriter rewriter(*model);
  Node& abs = Named(*model, "a");
  rewriter.Rewrite(abs, [&] { rewriter.SetInput(abs, 0, model->graph().inputs()[1]); });
  CHECK(Summaries(FindChanges(*before, *model)) == std::vector<std::string>{"Abs edited"});
}

TEST_CASE("a node that was only inserted does not claim to have replaced its neighbour") {
  const auto model = Parse("g (float[2] x) => (y) { y = Exp(x) }");
  const uint64_t first_new = model->next_node_id();
  Rewriter rewriter(*model);
  Node& exp = Named(*model, "y");
  rewriter.Rewrite(exp, [&] { rewriter.SetInput(exp, 0, rewriter.Emit("Abs", {exp.input(0)})); });
  CHECK(ToDot(*model, {"", first_new}).find("was y") == std::string::npos);
}

TEST_CASE("any bytes become text") {
  CHECK(EscapeMarkup("</b>&\"'\n卷积") == "&lt;/b&gt;&amp;&quot;&#39; 卷积");
  CHECK(EscapeMarkup("a\xFF\xEF\xBF\xBF") == "a\uFFFD\uFFFD");
}

TEST_CASE("a picture shortens a size with a long formula") {
  const auto model = Parse(
      "g (float[batch_of_images] a, float[batch_of_masks] b, float[n] c) => (y, z) {"
      " y = Add(a, b) z = Concat<axis = 0>(c, c) }");
  const std::string dot = ToDot(*model);
  CHECK(dot.find("float32[f(batch_of_images, batch_of_masks)]") != std::string::npos);
  CHECK(dot.find("float32[2*n]") != std::string::npos);
}

}  // namespace
}  // namespace tenon::testing
