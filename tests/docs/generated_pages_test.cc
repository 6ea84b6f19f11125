// docs/operators.md and docs/passes.md are made from the definitions, here.
// `./dev test --update-goldens` rewrites them.
#include <algorithm>

#include "ops/interfaces.h"
#include "support/make_error.h"
#include "support/text.h"
#include "tests/harness/jobs.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr std::string_view kGenerated =
    "<!-- Generated from the definitions by `./dev test --update-goldens`. -->\n";

std::string CountText(OpDef::Count count) {
  if (count.max == kVariadic) return Format("{} or more", count.min);
  return count.min == count.max ? Format("{}", count.min)
                                : Format("{} to {}", count.min, count.max);
}

std::string Code(const std::vector<std::string>& names) {
  return names.empty() ? "" : "`" + Join(names, "`, `") + "`";
}

std::string OperatorRow(const OpDef& op) {
  std::vector<std::string> attributes;
  for (const OpDef::AttrSpec& spec : op.attribute_specs()) {
    const Attribute* usual = op.defaults.Find(spec.name);
    attributes.push_back(usual ? Format("{}={}", spec.name, ToString(*usual)) : spec.name);
  }
  std::vector<std::string> ways;
  if (Reference()->kernels().Find(op.id)) ways.emplace_back("kernel");
  if (op.decomposition()) ways.emplace_back("decomposition");
  return Format("| {} | {} | {} | {} | {} | {} |\n", op.id,
                op.doc().empty() ? Format("{}", op.since()) : op.doc(), CountText(op.input_count()),
                CountText(op.output_count()), Code(attributes), Join(ways));
}

std::string OperatorsPage() {
  std::string standard;
  std::string fused;
  std::string contrib;
  for (const OpDef* op : Ops()->All())
    (op->Find<ContribOp>() ? contrib : op->domain.empty() ? standard : fused) += OperatorRow(*op);
  constexpr std::string_view kRest =
      "Operands | Results | Attributes | Reference result by |\n|---|---|---|---|---|---|\n";
  return Format(R"({}
# Operators

This page lists the operators that tenon defines. Inside tenon, each has the form of ONNX's newest opset, and
[import and export](onnx.md) convert from and to older ones. The last column says how the reference evaluator computes
the operator: with a kernel, or by decomposing it into other operators.

All of them compute on float16, bfloat16, float32, float64, integers and bool, as far as the standard allows. Tensors of
[4 bits, 2 bits and float8](quantized-formats.md) can only be converted and moved.

For a standard operator that is not listed, libonnx infers the types, and tenon runs its function body if it has one.
Any other operator is written back unchanged. Such operators, and operators on strings, run only on
[ONNX Runtime](engines.md#operators-that-tenon-lacks).

## Standard operators

| Operator | Since opset | {}{}
## ONNX Runtime's operators

[Published models](published-models.md) often contain these operators. `opt` keeps them, and `contrib_lower_pass`
rewrites them in standard ONNX.

| Operator | Meaning | {}{}
## Fused operators

tenon's passes make these operators for its own runtime. `opt` writes each as a local function, so any ONNX runtime can
run the file.

| Operator | Meaning | {}{})",
                kGenerated, kRest, standard, kRest, contrib, kRest, fused);
}

bool Lists(const std::vector<PassEntry>& entries, const std::string& pass) {
  return std::any_of(entries.begin(), entries.end(), [&](const PassEntry& entry) {
    return entry.name == pass || Lists(entry.group, pass);
  });
}

std::vector<std::string> DefaultIn(const PassDef& pass) {
  std::vector<std::string> targets;
  for (const char* target : {"onnx", "cpu", "cuda", "opencl"}) {
    if (Lists(JobFor(target).passes, pass.name())) targets.emplace_back(target);
  }
  if (Lists(JobFor("tensorturbo").passes, pass.name())) targets.emplace_back("any profile");
  return targets;
}

std::string OptionText(const OptionValue& value) {
  if (const auto* list = std::get_if<std::vector<std::string>>(&value))
    return "[" + Join(*list) + "]";
  if (const auto* text = std::get_if<std::string>(&value)) return Format("{:?}", *text);
  if (const bool* flag = std::get_if<bool>(&value)) return Format("{}", *flag);
  return std::holds_alternative<double>(value) ? Format("{}", std::get<double>(value))
                                               : Format("{}", std::get<int64_t>(value));
}

std::string PassSection(const PassDef& pass) {
  std::string text = Format("\n## {}\n\n{}\n\n", pass.name(), pass.purpose());
  if (!pass.before().empty())
    text += Format("```text\nbefore: {}\nafter:  {}\n```\n\n", pass.before(), pass.after());
  const std::vector<std::string> targets = DefaultIn(pass);
  text += Format("- Numerics: {}. Default in: {}.\n", ToString(pass.numerics()),
                 targets.empty() ? "no list" : Code(targets));
  if (!pass.ConditionNames().empty())
    text += Format("- Conditions: {}.\n", Code(pass.ConditionNames()));
  for (const PassDef::OptionSpec& option : pass.option_specs()) {
    text += Format("- Option `{}` (default `{}`): {}\n", option.name,
                   OptionText(option.default_value), option.doc);
  }
  return text;
}

std::string PassesPage() {
  std::string page = Format(R"({}
# IR passes

This page lists every built-in pass that transforms the graph. `tenon passes --target T` shows which of them a target
runs, and in what order.

- *Numerics* says what a pass may do to the outputs. An *exact* pass gives the same values. A *reassociating* pass is
  algebraically equivalent, but may round differently. An *approximate* pass changes the values, and runs only if you
  ask for it.
- *Conditions* are the tests that a match must pass before it is rewritten. If a pattern matched but the pass did not
  fire, [`tenon explain`](why-did-this-not-fuse.md) names the condition that failed.
)",
                            kGenerated);
  const PassRegistry& passes = Builtins()->passes();
  for (const PassDef* pass : passes.All()) page += PassSection(*pass);
  return page;
}

TEST_CASE("docs/operators.md is current") {
  CHECK(GoldenDiff("docs/operators.md", OperatorsPage()) == "");
}

TEST_CASE("docs/passes.md is current") { CHECK(GoldenDiff("docs/passes.md", PassesPage()) == ""); }

TEST_CASE("no default list has an approximate pass") {
  const PassRegistry& passes = Builtins()->passes();
  for (const PassDef* pass : passes.All()) {
    CHECK_MESSAGE((pass->numerics() != Numerics::kApproximate || DefaultIn(*pass).empty()),
                  pass->name());
  }
}

}  // namespace
}  // namespace tenon::testing
