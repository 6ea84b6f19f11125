#include "backends/gpu/codegen/region.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon::gpu {
namespace {

using llvm::StringRef;
using Kind = Attribute::Kind;

// What separates attributes; a list has commas of its own.
constexpr std::string_view kBetweenAttributes = "; ";

bool MayBeStep(const OpDef& def) {
  return def.id != kRegion && !def.Has(Trait::kRandom) && !def.Has(Trait::kOpaque);
}

llvm::SmallVector<StringRef> Parts(StringRef text, StringRef separator) {
  llvm::SmallVector<StringRef> parts;
  text.split(parts, separator, -1, /*KeepEmpty=*/false);
  return parts;
}

template <typename T>
T Number(StringRef text) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end())
    throw InvalidArgument("'{}' is no number", text.str());
  return value;
}

Attribute ParseAttribute(const OpDef& def, const std::string& name, StringRef text) {
  const auto spec = std::ranges::find(def.attribute_specs(), name, &OpDef::AttrSpec::name);
  if (spec == def.attribute_specs().end())
    throw InvalidArgument("{} has no attribute '{}'", def.id, name);
  if (spec->kind == Kind::kInt) return Number<int64_t>(text);
  if (spec->kind == Kind::kFloat) return Number<float>(text);
  if (spec->kind != Kind::kInts) return text.str();
  Ints numbers;
  for (const StringRef number : Parts(text.trim("[]"), ", "))
    numbers.push_back(Number<int64_t>(number));
  return numbers;
}

Values EmitSteps(GraphBuilder& builder, const Node& region, const Values& operands) {
  std::map<std::string, Value*> named;
  for (size_t index = 0; index < operands.size(); ++index)
    named[Format("in{}", index)] = operands[index];
  const auto find = [&](StringRef name) {
    if (!named[name.str()]) throw InvalidArgument("'{}' is no value of the region", name.str());
    return named[name.str()];
  };
  const std::vector<std::string>& steps = region.Attr("steps").AsStrings();
  if (steps.empty() || steps.size() > kMaxRegionSteps) {
    throw InvalidArgument("a region has 1 to {} steps, not {}", kMaxRegionSteps, steps.size());
  }
  for (const std::string& step : steps) {
    const auto [results, call] = StringRef(step).split(" = ");
    const auto [head, arguments] = call.split('(');
    const auto [op, attributes] = head.split('<');
    NodeSpec spec{.op = builder.model().ops().Find(op)};
    if (!spec.op || !arguments.ends_with(")") || !MayBeStep(*spec.op)) {
      throw InvalidArgument("'{}' cannot be a step of a region", step);
    }
    for (const StringRef name : Parts(arguments.drop_back(), ", "))
      spec.inputs.push_back(name == "_" ? nullptr : find(name));
    for (const StringRef entry : Parts(attributes.rtrim('>'), kBetweenAttributes)) {
      const auto [name, value] = entry.split('=');
      spec.attributes.Set(name.str(), ParseAttribute(*spec.op, name.str(), value));
    }
    const auto names = Parts(results, ", ");
    spec.output_count = names.size();
    for (Value* result : builder.EmitNode(std::move(spec)).outputs())
      named[names[result->index()].str()] = result;
  }
  Values results;
  for (const std::string& name : region.Attr("results").AsStrings()) results.push_back(find(name));
  if (results.size() != region.outputs().size()) {
    throw InvalidArgument("it has {} results, but names {}", region.outputs().size(),
                          results.size());
  }
  return results;
}

void RegionRule(TypeContext& context) {
  const std::vector<Operand> operands = context.FirstOperands(context.input_count());
  const RegionBody body = BodyOf(context.node(), operands);
  for (size_t index = 0; index < body.results.size(); ++index)
    context.Set(index, body.results[index]->type());
}

std::string AttributesText(const Node& node) {
  std::vector<std::string> entries;
  for (const auto& [name, value] : node.attributes()) {
    const Attribute* usual = node.op().defaults.Find(name);
    if (usual && *usual == value) continue;
    entries.push_back(
        Format("{}={}", name, value.kind() == Kind::kString ? value.AsString() : ToString(value)));
  }
  return entries.empty() ? "" : "<" + Join(entries, kBetweenAttributes) + ">";
}

}  // namespace

void DefineRegion(OpDef& def) {
  def.Inputs(1, kVariadic)
      .Outputs(1, kVariadic)
      .RequiredAttr("steps", Kind::kStrings)
      .RequiredAttr("results", Kind::kStrings)
      .Types(RegionRule)
      .Decomposes([](GraphBuilder& builder, const Node& node) {
        return EmitSteps(builder, node, node.inputs());
      })
      .Doc(
          "The nodes that `steps` lists, such as \"t0 = Add(in0, in1)\", to be run as one GPU "
          "kernel. "
          "`results` names the values that it gives.");
}

Verdict CanBeStep(const Node& node) {
  if (!MayBeStep(Def(node))) return Verdict::No(Format("a region cannot hold {}", node.op().id));
  for (const auto& [name, value] : node.attributes()) {
    const Kind kind = value.kind();
    const bool is_word = kind == Kind::kString && std::ranges::all_of(value.AsString(), [](char c) {
                           return llvm::isAlnum(c) || c == '_';
                         });
    if (kind != Kind::kInt && kind != Kind::kFloat && kind != Kind::kInts && !is_word) {
      return Verdict::No(Format("a region cannot hold its attribute '{}'", name));
    }
  }
  return true;
}

Node& EmitRegion(GraphBuilder& builder, std::span<Node* const> steps, const Values& results,
                 bool first_keeps_operands) {
  Values operands;
  std::map<const Value*, std::string> names = {{nullptr, "_"}};
  std::vector<std::string> lines;
  size_t temporaries = 0;
  for (const Node* step : steps) {
    std::vector<std::string> reads, writes;
    for (Value* input : step->inputs()) {
      const bool keeps_place = first_keeps_operands && step == steps.front();
      if (!keeps_place && names.contains(input)) {
        reads.push_back(names[input]);
        continue;
      }
      reads.push_back(input ? Format("in{}", operands.size()) : "_");
      names.emplace(input, reads.back());
      operands.push_back(input);
    }
    for (const Value* output : step->outputs())
      writes.push_back(names[output] = Format("t{}", temporaries++));
    lines.push_back(
        Format("{} = {}{}({})", Join(writes), step->op().id, AttributesText(*step), Join(reads)));
  }
  std::vector<std::string> result_names;
  for (const Value* result : results) result_names.push_back(names.at(result));
  return builder.EmitNode(kRegion, operands, {{"steps", lines}, {"results", result_names}},
                          results.size());
}

RegionBody BodyOf(const Node& region, std::span<const Operand> operands) {
  const Model& outer = region.graph().model();
  RegionBody body{std::make_unique<Model>(outer.shared_ops()), {}, {}};
  body.model->info() = outer.info();
  GraphBuilder builder(body.model->graph());
  for (const auto& [type, constant] : operands) {
    body.operands.push_back(constant ? builder.Constant(*constant)
                            : type   ? builder.AddInput(Format("in{}", body.operands.size()), *type)
                                     : nullptr);
  }
  body.results = EmitSteps(builder, region, body.operands);
  return body;
}

RegionBody BodyOf(const Node& region) { return BodyOf(region, OperandsOf(region)); }

}  // namespace tenon::gpu
