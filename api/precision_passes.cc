#include "api/precision_passes.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <string>

#include "passes/quantize/form.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr const char* kMixed = "auto_mixed_precision_pass";
constexpr const char* kStatic = "static_quantize_pass";
constexpr const char* kDynamic = "dynamic_quantize_pass";
constexpr const char* kInt4 = "int4_quantize_pass";
constexpr const char* kFolding = "constant_folding_pass";
constexpr const char* kContribLower = "contrib_lower_pass";
constexpr const char* kRescale = "outlier_rescale_pass";

bool Holds(const PassEntry& entry, const std::string& pass) {
  return entry.name == pass ||
         llvm::any_of(entry.group, [&](const PassEntry& member) { return Holds(member, pass); });
}

// Outside any group, since lowering is done once. False if the user deleted the pass.
bool List(PassBuilder& builder, const PassEntry& entry, const std::string& before) {
  if (builder.Lists(entry.name)) return true;
  if (builder.GetAllDeletedPasses().contains(entry.name)) return false;
  const PassList& entries = builder.entries();
  const auto next = llvm::find_if(entries, [&](const PassEntry& e) { return Holds(e, before); });
  builder.InsertAtTopLevel(next - entries.begin(), entry);
  return true;
}

void ListQuantizing(const JobSettings& settings, const TargetDef& target, PassBuilder& builder) {
  const bool has_data = !settings.calibration.empty() || settings.calibration_data;
  const bool dynamic = settings.precision == "int8_dynamic" || builder.Lists(kDynamic) ||
                       (!has_data && !builder.Lists(kStatic));
  const std::string pass = settings.precision == "int4" ? kInt4 : dynamic ? kDynamic : kStatic;
  const Target facts = target.At(settings.opset);
  const auto* form = facts.properties.Find<QuantizedForm>();
  const bool has_place = form && builder.Lists(form->before);
  if (!List(builder, {pass}, has_place ? form->before : target.precision_before())) return;
  // Before the first clean-up, so that the pieces are simplified like the rest of the model.
  const std::string first = *llvm::find_if(
      builder.AllPasses(), [&](const auto& name) { return name == kFolding || name == pass; });
  List(builder, {kContribLower, {{"only_layers", true}}}, first);
  if (!has_data) return;
  const std::string scheme = pass == kInt4 ? "int4" : dynamic ? "dynamic" : "static";
  List(builder, {kRescale, {{"scheme", scheme}}}, pass);
}

}  // namespace

void ListPrecisionPasses(const JobSettings& settings, const TargetDef& target,
                         PassBuilder& builder) {
  if (settings.precision.starts_with("int")) {
    ListQuantizing(settings, target, builder);
  } else if (settings.precision.ends_with("16") &&
             List(builder, {kMixed}, target.precision_before())) {
    builder.SetOption(kMixed, "precision", settings.precision);
  }
  if (!settings.max_error) return;
  if (settings.precision == "tf32") {
    throw InvalidArgument("a maximum error cannot limit tf32, which no pass applies")
        .WithHint("Use --precision fp16, or leave out --max-error.");
  }
  std::vector<std::string> lowering = {kMixed, kStatic, kDynamic, kInt4};
  std::erase_if(lowering, [&](const std::string& pass) { return !builder.Lists(pass); });
  if (lowering.empty() && settings.precision.empty()) {
    throw InvalidArgument("a maximum error needs a precision to limit")
        .WithHint("Add --precision, or leave out --max-error.");
  }
  // Each pass measures against the model that it is given, and errors may add up.
  for (const std::string& pass : lowering)
    builder.SetOption(pass, "max_error",
                      *settings.max_error / static_cast<double>(lowering.size()));
}

}  // namespace tenon
