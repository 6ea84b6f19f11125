#include "pass_manager/pass_manager.h"

#include "support/make_error.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

// Removes up to `count` nodes from the front, so that it takes rounds to finish.
PassRegistry Registry() {
  PassRegistry registry;
  registry.Add(PassDef("nibble_pass", "")
                   .Option("count", int64_t{1}, "")
                   .Runs(Numerics::kExact, {}, [](PassContext& context) {
                     const Graph& graph = context.model().graph();
                     for (int64_t i = 0; i < context.options().Int("count") && graph.first(); ++i) {
                       context.rewriter().Replace(*graph.first(), graph.first()->input(0));
                     }
                   }));
  registry.Add(PassDef("failing_pass", "").Runs(Numerics::kExact, {}, [](PassContext&) {
    throw Unimplemented("no");
  }));
  return registry;
}

struct Fixture {
  Report Run(const std::vector<PassEntry>& entries) const { return manager.Run(entries, *model); }

  const PassRegistry registry = Registry();
  PassManager manager{registry, {{}, Reference()}};
  std::unique_ptr<Model> model =
      Parse("g (float[1] x) => (float[1] y) { a = Identity(x)  b = Identity(a)  y = Identity(b) }");
};

TEST_CASE_FIXTURE(Fixture, "options reach the pass, and the report counts its rewrites") {
  const Report report = Run({{"nibble_pass", {{"count", int64_t{2}}}}});
  CHECK(report.nodes_before == 3);
  CHECK(report.nodes_after == 1);
  CHECK(report.passes.at(0).rewrites == 2);
}

TEST_CASE_FIXTURE(Fixture, "a group repeats until nothing changes") {
  CHECK(Run({PassEntry::Repeat({{"nibble_pass"}})}).passes.size() == 4);
}

TEST_CASE_FIXTURE(Fixture, "a group stops at its limit") {
  CHECK(Run({PassEntry::Repeat({{"nibble_pass"}}, 2)}).nodes_after == 1);
}

TEST_CASE_FIXTURE(Fixture, "the whole list is checked before any pass runs") {
  CHECK_ERROR(Run({{"nibble_pass"}, PassEntry::Repeat({{"nible_pass"}})}),
              "Did you mean 'nibble_pass'?");
  CHECK_ERROR(Run({{"nibble_pass"}, {"nibble_pass", {{"cont", true}}}}), "Did you mean 'count'?");
  CHECK_ERROR(Run({{"nibble_pass", {{"count", true}}}}), "must be an integer, not a boolean");
  CHECK(model->graph().node_count() == 3);
}

TEST_CASE_FIXTURE(Fixture, "an error names its pass") {
  CHECK_ERROR(Run({{"failing_pass"}}), "(Unimplemented) failing_pass: no");
}

TEST_CASE_FIXTURE(Fixture, "an observer can stop at any one rewrite") {
  struct Limit : PassObserver {
    bool AllowRewrite(const std::string& /*pass*/, const Node& /*anchor*/) override {
      return left-- > 0;
    }
    int left = 2;
  } limit;
  manager.Observe(limit);
  CHECK(Run({{"nibble_pass", {{"count", int64_t{3}}}}}).nodes_after == 1);
}

}  // namespace
}  // namespace tenon::testing
