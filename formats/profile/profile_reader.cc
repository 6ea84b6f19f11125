// A profile's JSON as a Profile.

#include <llvm/ADT/SmallString.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <cmath>

#include "formats/onnx/opsets.h"
#include "formats/profile/load_profile.h"
#include "ops/math/einsum_equation.h"
#include "support/json_reader.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

using Names = std::vector<std::string>;

constexpr int64_t kFormatVersion = 1;
// Of a profile that names none: the first whose IR version lets a weight not be an input.
constexpr int64_t kDefaultMinOpset = 9;
constexpr int64_t kMaxOperand = 1023;
constexpr int64_t kMaxMultiple = 4096;

// The place of `json`'s string among `names`.
size_t ReadChoice(const JsonReader& json, std::string_view what, const Names& names) {
  const std::string name = json.String();
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw json.Invalid(Format("there is no {} '{}'", what, name)).WithHint(DidYouMean(name, names));
  return found - names.begin();
}

std::vector<JsonReader> SomeItems(const JsonReader& json) {
  std::vector<JsonReader> items = json.Items();
  if (items.empty()) throw json.Invalid("the list is empty");
  return items;
}

DType ReadType(const JsonReader& json) {
  Names names;
  for (int64_t number = 1; number <= static_cast<int64_t>(DType::kInt2); ++number)
    names.emplace_back(ToString(DTypeFromNumber(number)));
  return *ParseDType(names[ReadChoice(json, "element type", names)]);
}

std::vector<DType> ReadTypes(const JsonReader& json) {
  std::vector<DType> types;
  for (const JsonReader& item : SomeItems(json)) types.push_back(ReadType(item));
  return types;
}

std::string ReadOperatorName(const JsonReader& json) {
  std::string name = json.String();
  // The standard domain has two names. Others, such as "ai.onnx.ml", only start like the long one.
  if (const size_t dot = name.rfind('.');
      dot != std::string::npos && (dot == 0 || name.substr(0, dot) == "ai.onnx"))
    name.erase(0, dot + 1);
  if (FirstOpsetOf(name) != 0 || name.find('.') != std::string::npos) return name;
  throw json.Invalid(Format("ONNX has no operator '{}'", name))
      .WithHint(DidYouMean(name, OnnxOperators()) +
                R"( Write another domain's as "domain.Name", and the chip's own under )"
                R"("own_operators".)");
}

// The operators that share a list of limits.
using Subjects = Names;

Limits ReadLimits(const JsonReader& json, const Subjects& ops);

Bounds ReadBounds(const JsonReader& json, bool whole) {
  const auto number = [&](const JsonReader& value) {
    return whole ? static_cast<double>(value.Int(0)) : value.Number();
  };
  Bounds bounds;
  if (const auto min = json.Find("min")) bounds.low = number(*min);
  if (const auto max = json.Find("max")) bounds.high = number(*max);
  if (const auto below = json.Find("below")) {
    if (json.Find("max")) throw below->Invalid("give 'max' or 'below', not both");
    bounds.high = number(*below) - (whole ? 1 : 0);
    bounds.excludes_high = !whole;
  }
  if (!bounds.Holds(bounds.low)) throw json.Invalid("no number lies within these bounds");
  if (std::isinf(bounds.low) && std::isinf(bounds.high) && !json.Find("among") &&
      !json.Find("multiple_of"))
    throw json.Invalid("the limit has no bound").WithHint("Give 'min', 'max' or 'below'.");
  return bounds;
}

void ReadAttributeLimit(const JsonReader& json, const Subjects& ops, Limit& limit) {
  using Kind = Attribute::Kind;
  limit.attribute = json.At("name").String();
  const std::vector<JsonReader> choices = SomeItems(json.At("among"));
  bool strings = choices[0].IsString();
  for (const std::string& op : ops) {
    if (FirstOpsetOf(op) == 0) continue;
    const std::map<std::string, Kind> kinds = OnnxAttributes(op);
    Names names;
    for (const auto& [name, kind] : kinds) names.push_back(name);
    ReadChoice(json.At("name"), op + " attribute", names);
    const Kind kind = kinds.at(limit.attribute);
    strings = kind == Kind::kString || kind == Kind::kStrings;
  }
  for (const JsonReader& choice : choices) {
    if (strings) {
      limit.choices.emplace_back(choice.String());
    } else {
      limit.numbers.push_back(choice.Number());
    }
  }
}

Attribute ReadEquation(const JsonReader& json) {
  const std::string text = json.String();
  try {
    math::EinsumEquation::Parse(text, Ints(std::ranges::count(text, ',') + 1, -1));
  } catch (const Error& error) {
    throw json.Invalid(error.summary());
  }
  return text;
}

// The keys that a limit takes, beside "limit".
Names KeysOf(Aspect aspect) {
  if (aspect == Aspect::kRank) return {"operand", "min", "max", "below", "among", "multiple_of"};
  if (aspect <= Aspect::kDepth) return {"min", "max", "below", "among", "multiple_of"};
  switch (aspect) {
    case Aspect::kAttribute:
      return {"name", "among"};
    case Aspect::kType:
    case Aspect::kConstant:
      return {"operand", "among"};
    case Aspect::kResultType:
    case Aspect::kEquation:
      return {"among"};
    case Aspect::kAbsent:
    case Aspect::kFromShapes:
    case Aspect::kFixedShape:
    case Aspect::kEvenSize:
    case Aspect::kNonzero:
    case Aspect::kSymmetric:
    case Aspect::kPerTensor:
      return {"operand"};
    case Aspect::kRange:
      return {"operand", "min", "max", "below"};
    case Aspect::kEither:
      return {"of"};
    default:
      return {};
  }
}

Aspect ReadAspect(const JsonReader& json) {
  std::vector<Aspect> aspects;
  Names names;
  for (size_t number = 0; number <= static_cast<size_t>(Aspect::kExplicitAxes); ++number) {
    const auto aspect = static_cast<Aspect>(number);
    const bool is_of_whole_profile = aspect >= Aspect::kOperator && aspect <= Aspect::kFused;
    if (is_of_whole_profile) continue;
    aspects.push_back(aspect);
    names.emplace_back(ToString(aspect));
  }
  return aspects[ReadChoice(json, "limit", names)];
}

Limit ReadLimit(const JsonReader& json, const Subjects& ops) {
  Limit limit{ReadAspect(json.At("limit"))};
  Names keys = KeysOf(limit.aspect);
  keys.emplace_back("limit");
  json.AllowKeys(keys);
  for (const std::string& op : ops) {
    if (!Applies(limit.aspect, op))
      throw json.At("limit").Invalid(
          Format("'{}' means nothing for {}", ToString(limit.aspect), op));
  }

  if (const auto operand = json.Find("operand")) limit.operand = operand->Int(0, kMaxOperand);
  if (const auto multiple = json.Find("multiple_of"))
    limit.multiple_of = multiple->Int(1, kMaxMultiple);
  if (limit.aspect <= Aspect::kDepth || limit.aspect == Aspect::kRange)
    limit.bounds = ReadBounds(json, /*whole=*/limit.aspect != Aspect::kRange);
  if (limit.aspect == Aspect::kAttribute) {
    ReadAttributeLimit(json, ops, limit);
  } else if (limit.aspect == Aspect::kType || limit.aspect == Aspect::kResultType) {
    limit.types = ReadTypes(json.At("among"));
  } else if (limit.aspect == Aspect::kEquation) {
    for (const JsonReader& item : SomeItems(json.At("among")))
      limit.choices.push_back(ReadEquation(item));
  } else if (limit.aspect == Aspect::kEither) {
    for (const JsonReader& item : SomeItems(json.At("of")))
      limit.alternatives.push_back(ReadLimits(item, ops));
  } else if (const auto among = json.Find("among")) {
    for (const JsonReader& item : SomeItems(*among)) limit.numbers.push_back(item.Number());
  }
  return limit;
}

Limits ReadLimits(const JsonReader& json, const Subjects& ops) {
  Limits limits;
  for (const JsonReader& item : json.Items()) limits.push_back(ReadLimit(item, ops));
  return limits;
}

// An operator that several rows name has the limits of all.
void ReadOperators(const JsonReader& json, Profile& profile) {
  for (const JsonReader& row : json.Items()) {
    if (!row.IsObject()) {
      profile.operators[ReadOperatorName(row)];
      continue;
    }
    row.AllowKeys({"names", "limits"});
    Subjects ops;
    for (const JsonReader& name : SomeItems(row.At("names"))) ops.push_back(ReadOperatorName(name));
    const Limits limits = row.Find("limits") ? ReadLimits(row.At("limits"), ops) : Limits();
    for (const std::string& op : ops) {
      Limits& all = profile.operators[op];
      all.insert(all.end(), limits.begin(), limits.end());
    }
  }
}

OwnOperator ReadOwnOperator(const JsonReader& json) {
  json.AllowKeys({"like", "limits"});
  OwnOperator own;
  if (const auto like = json.Find("like")) own.like = ReadOperatorName(*like);
  if (const auto limits = json.Find("limits"))
    own.limits = ReadLimits(*limits, {ReadOperatorName(json.At("like"))});
  return own;
}

// One type, or a list of them.
std::vector<DType> ReadIntegerTypes(const JsonReader& json) {
  const Names names = {"int4", "uint4", "int8", "uint8", "int16", "uint16"};
  std::vector<DType> types;
  for (const JsonReader& item : json.IsArray() ? SomeItems(json) : std::vector{json})
    types.push_back(*ParseDType(names[ReadChoice(item, "quantised type", names)]));
  return types;
}

// A clamp before the rounding is one after it, which costs a chip nothing.
std::vector<Names> DefaultPatterns(const Profile& profile) {
  std::vector<Names> patterns;
  for (const char* clamp : {"Clip", "Relu"}) {
    if (!profile.Has(clamp)) continue;
    for (const auto& [op, limits] : profile.operators) {
      if (!op.ends_with("Linear")) patterns.push_back({op, clamp});
    }
  }
  return patterns;
}

QuantizedScheme ReadQuantized(const JsonReader& json, const Profile& profile) {
  json.AllowKeys({"activations", "weights", "symmetric_activations", "symmetric_weights",
                  "per_channel", "fused"});
  QuantizedScheme scheme{ReadIntegerTypes(json.At("activations")),
                         ReadIntegerTypes(json.At("weights"))};
  if (const auto flag = json.Find("symmetric_activations"))
    scheme.symmetric_activations = flag->Bool();
  if (const auto flag = json.Find("symmetric_weights")) scheme.symmetric_weights = flag->Bool();
  if (const auto flag = json.Find("per_channel")) scheme.per_channel = flag->Bool();
  if (const auto fused = json.Find("fused")) {
    for (const JsonReader& pattern : fused->Items()) {
      Names& chain = scheme.fused.emplace_back();
      for (const JsonReader& name : pattern.Items()) chain.push_back(ReadOperatorName(name));
      if (chain.size() < 2 || chain.size() > kMaxFusedOperators)
        throw pattern.Invalid(Format("a fused pattern has 2 to {} operators", kMaxFusedOperators));
    }
  } else {
    scheme.fused = DefaultPatterns(profile);
  }
  return scheme;
}

void ReadVersions(const JsonReader& json, Profile& profile) {
  if (const auto opset = json.Find("opset"); opset && opset->IsObject()) {
    opset->AllowKeys({"min", "max"});
    if (const auto max = opset->Find("max"))
      profile.max_opset = max->Int(OldestOnnxOpset(), NewestOnnxOpset());
    profile.min_opset = std::min(profile.min_opset, profile.max_opset);
    if (const auto min = opset->Find("min"))
      profile.min_opset = min->Int(OldestOnnxOpset(), profile.max_opset);
  } else if (opset) {
    profile.min_opset = profile.max_opset = opset->Int(OldestOnnxOpset(), NewestOnnxOpset());
  }
  if (const auto ir_version = json.Find("max_ir_version")) {
    profile.max_ir_version = ir_version->Int(IrVersionOf(profile.min_opset), INT32_MAX);
  } else if (!profile.max_ir_version || *profile.max_ir_version < IrVersionOf(profile.min_opset)) {
    return profile.max_ir_version.reset();
  }
  while (IrVersionOf(profile.max_opset) > *profile.max_ir_version) --profile.max_opset;
}

Profile ReadProfile(const std::string& text, const std::string& file, int depth);

// What a profile starts from: the one that it extends, or else the defaults.
Profile ReadBase(const JsonReader& json, const std::string& file, int depth) {
  constexpr int kMaxDepth = 16;
  Profile base;
  base.min_opset = kDefaultMinOpset;
  base.max_opset = NewestOnnxOpset();
  if (json.IsArray()) return base;
  if (const auto extends = json.Find("extends")) {
    if (depth == kMaxDepth) throw extends->Invalid("the profiles extend each other in a circle");
    llvm::SmallString<256> target(extends->String());
    if (!target.str().contains('/') && !target.ends_with(".json")) {
      ReadChoice(*extends, "built-in profile", BuiltinProfileNames());
    } else if (!llvm::sys::path::is_absolute(target)) {
      target = llvm::sys::path::parent_path(file);
      llvm::sys::path::append(target, extends->String());
    }
    base = ReadProfile(ProfileText(std::string(target)), std::string(target), depth + 1);
  }
  return base;
}

// Applies "without" and then "operators". Default patterns that it has inherited follow suit.
void EditOperators(const JsonReader& json, Profile& profile) {
  const bool has_default_patterns =
      profile.quantized && profile.quantized->fused == DefaultPatterns(profile);
  if (const auto without = json.Find("without")) {
    for (const JsonReader& name : without->Items()) {
      if (profile.operators.erase(ReadOperatorName(name)) == 0)
        throw name.Invalid(Format("no profile that it extends has {}", name.String()));
    }
  }
  if (json.Find("operators") || !json.Find("extends")) ReadOperators(json.At("operators"), profile);
  if (profile.quantized && has_default_patterns)
    profile.quantized->fused = DefaultPatterns(profile);
}

Profile ReadProfile(const std::string& text, const std::string& file, int depth) {
  const JsonReader json = JsonReader::Parse(text, file);
  Profile profile = ReadBase(json, file, depth);
  profile.name = llvm::sys::path::stem(file).str();
  if (json.IsArray()) {
    ReadOperators(json, profile);
  } else {
    if (const auto version = json.Find("version")) version->Int(kFormatVersion, kFormatVersion);
    json.AllowKeys({"$schema", "version", "name", "source", "float_type", "types", "max_rank",
                    "opset", "max_ir_version", "operators", "own_operators", "extends", "without",
                    "quantized"});
    if (const auto name = json.Find("name")) profile.name = name->String();
    if (const auto source = json.Find("source")) profile.source = source->String();
    if (const auto type = json.Find("float_type")) {
      const Names floats = {"float16", "bfloat16", "float32"};
      profile.float_type = *ParseDType(floats[ReadChoice(*type, "chip float type", floats)]);
    }
    if (const auto types = json.Find("types")) profile.types = ReadTypes(*types);
    if (const auto rank = json.Find("max_rank")) profile.max_rank = rank->Int(1, INT32_MAX);
    ReadVersions(json, profile);
    EditOperators(json, profile);
    if (const auto scheme = json.Find("quantized"))
      profile.quantized = ReadQuantized(*scheme, profile);
    if (profile.quantized) {
      profile.float_type = DType::kUnknown;
      for (const char* op : {"DequantizeLinear", "QuantizeLinear"}) profile.operators[op];
      if (const auto type = json.Find("float_type"))
        throw type->Invalid("a chip that is 'quantized' computes in no float type");
    }
    if (const auto own = json.Find("own_operators")) {
      for (const auto& [name, row] : own->Members())
        profile.own_operators[name] = ReadOwnOperator(row);
    }
  }
  // The name is a node's placement, and a part's device.
  if (profile.name.empty() || profile.name == "host" || profile.name.starts_with("host:")) {
    throw InvalidArgument("{}: $.name: a profile cannot be called '{}'", file, profile.name);
  }
  return profile;
}

}  // namespace

Profile ParseProfile(const std::string& text, const std::string& file) {
  return ReadProfile(text, file, 0);
}

}  // namespace tenon
