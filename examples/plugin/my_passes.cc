// A plugin with an operator, a pass that makes it, and an analysis pass that counts it.
#include <tenon/pass.h>

#include <string>
#include <vector>

namespace {

using tenon::Emitter, tenon::Expr, tenon::GraphBuilder, tenon::Job, tenon::KernelContext,
    tenon::Match, tenon::Node, tenon::NodeVar, tenon::Numerics, tenon::PassDef, tenon::Registry,
    tenon::Rewriter, tenon::Rule, tenon::Values, tenon::Var;

// The decomposition lets it run, and be exported, anywhere. The kernel is optional.
void AddSquaredRelu(Registry& registry) {
  registry.AddOperator("acme.SquaredRelu")
      .Inputs(1)
      .Types(tenon::SameAsInput)
      .Decomposes([](GraphBuilder& builder, const Node& node) {
        Emitter emitter(builder);
        const Expr relu = emitter.Use(node.input(0)).Apply("Relu");
        return Values{(relu * relu).value()};
      });
  registry.AddKernel("acme.SquaredRelu", [](KernelContext& context) {
    std::vector<double> values = context.In(0).ToDoubles();
    for (double& x : values) x = x < 0 ? 0 : x * x;
    context.SetDoubles(0, values);
  });
}

PassDef SquaredReluFusePass() {
  Rule rule("squared_relu", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar relu = rule.Node("Relu", {x});
  rule.Root("Mul", {relu, relu});
  rule.Require("float_type", tenon::HasFloatType(x));
  rule.Require("target_has_operator", tenon::TargetHas("acme.SquaredRelu", x));
  rule.Replace([=](const Match& m, Rewriter& rw) { return rw.Emit("acme.SquaredRelu", {m[x]}); });
  return PassDef("squared_relu_fuse_pass", "Fuses the square of a Relu.").Applies({rule});
}

void CountSquaredRelus(Job& job) {
  int count = 0;
  for (const Node* node : tenon::AllNodes(job.RequireModel().graph()))
    count += node->Is("acme.SquaredRelu");
  job.print("squared Relus: " + std::to_string(count) + "\n");
}

}  // namespace

TENON_PLUGIN(registry) {
  AddSquaredRelu(registry);
  registry.AddPass(SquaredReluFusePass());
  registry.AddAnalysisPass({"count_squared_relus_pass", "Counts them.", CountSquaredRelus});
}
