// A pass of one's own, on the classes that the built-in passes use. Usage: own_pass MODEL
#include <tenon/pass.h>
#include <tenon/tenon.h>

#include <cstdio>

namespace {

using tenon::Match;
using tenon::Var;

// x / (|x| + 1) is Softsign(x).
tenon::Rule Softsign() {
  tenon::Rule rule("softsign", tenon::Numerics::kExact);
  const Var x = rule.Value("x"), one = rule.Value("one");
  const Var root = rule.Root("Div", {x, rule.Node("Add", {rule.Node("Abs", {x}), one})});

  rule.Require("float_values", tenon::HasFloatType(x));
  rule.Require("adds_one", tenon::IsSplatOf(one, 1));
  rule.Require("keeps_shape", tenon::HasSameShape(x, root));
  rule.Replace([=](const Match& m, tenon::Rewriter& rw) { return rw.Emit("Softsign", {m[x]}); });
  return rule;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  tenon::Config config(argv[1]);
  config.Extend([](tenon::Registry& registry) {
    registry.AddPass(tenon::PassDef("softsign_pass", "Finds Softsign.").Applies({Softsign()}));
  });
  config.pass_builder()->InsertPass(0, "softsign_pass");
  std::fputs(tenon::Optimize(config).ToText().c_str(), stdout);
  return 0;
} catch (const tenon::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
