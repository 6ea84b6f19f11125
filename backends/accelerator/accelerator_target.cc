#include "backends/accelerator/accelerator_target.h"

#include <llvm/ADT/STLExtras.h>

#include "analysis/importers.h"
#include "analysis/job.h"
#include "backends/accelerator/accelerator.h"
#include "backends/accelerator/join_parts.h"
#include "backends/accelerator/legalize/legalizing_passes.h"
#include "backends/accelerator/placement.h"
#include "backends/accelerator/quantized_form.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/engine/engine.h"
#include "formats/npz/calibration_files.h"
#include "pass_builder/lists.h"
#include "pass_builder/pipeline.h"

namespace tenon {
namespace {

using lists::Chains, lists::Cleanup, lists::Opening, lists::Passes, lists::WeightFolding;

struct Fusion {
  const char* op;
  const char* pass;
};

// A repeat group that starts with the fusions whose operators the chip has. As they join a group,
// an index in a pipeline file means the same entry for every profile.
PassList WithFusions(const Profile& profile, std::initializer_list<Fusion> fusions, PassList list) {
  PassList wanted;
  for (const auto& [op, pass] : fusions) {
    if (profile.Has(op)) wanted.push_back({pass});
  }
  list[0].group = wanted + list[0].group;
  return list;
}

// A norm or GELU that is spelt out may overflow float16. Once recognised, it is either the chip's
// own operator or spelt out again safely.
PassList Portable(const Profile& profile) {
  return Opening() +
         Passes({"layer_norm_fuse_pass", "rms_norm_fuse_pass", "group_norm_fuse_pass",
                 "gelu_fuse_pass"}) +
         WithFusions(profile,
                     {{"Swish", "silu_fuse_pass"},
                      {"HardSwish", "hard_swish_fuse_pass"},
                      {"Mish", "mish_fuse_pass"}},
                     Chains()) +
         WeightFolding() + WithFusions(profile, {{"Gemm", "fc_fuse_pass"}}, Cleanup());
}

// Each pass comes before those that legalise its pieces, so that one round does for most models.
// None of the clean-up passes here makes a form that a chip may refuse out of one that it takes.
PassList Legalizing() {
  return {PassEntry::Repeat(Passes({
      "qlinear_legalize_pass",      "weight_legalize_pass",
      "product_legalize_pass",      "affine_legalize_pass",
      "sign_legalize_pass",         "fake_quant_legalize_pass",
      "group_legalize_pass",        "norm_legalize_pass",
      "decompose_legalize_pass",    "deviation_legalize_pass",
      "layer_legalize_pass",        "window_legalize_pass",
      "conv_legalize_pass",         "conv_transpose_legalize_pass",
      "resize_legalize_pass",       "reduce_legalize_pass",
      "power_legalize_pass",        "elementwise_legalize_pass",
      "domain_legalize_pass",       "shape_arithmetic_pass",
      "constant_folding_pass",      "mask_legalize_pass",
      "variadic_legalize_pass",     "pad_legalize_pass",
      "movement_legalize_pass",     "integer_legalize_pass",
      "rank_legalize_pass",         "channel_legalize_pass",
      "identity_op_clean_pass",     "cast_chain_pass",
      "share_weights_pass",         "common_subexpression_elimination_pass",
      "dead_code_elimination_pass",
  }))};
}

// reshape_chain_pass saves many moves, but may bring back a rank or an operator that the chip
// refuses, so legalising has the last word.
PassList ListFor(const Profile& profile) {
  return Portable(profile) + Legalizing() + Passes({"reshape_chain_pass"}) + Legalizing() +
         Passes({"accelerator_partition_pass"});
}

std::vector<std::shared_ptr<const Backend>> Simulate(const Job& job) {
  // It is read only if a limit needs it, but a wrong path is an error in any case.
  if (!job.settings.calibration.empty()) CalibrationFiles(job.settings.calibration).count();
  if (!IsSimulated(job)) return {MakeCpuBackend()};
  return MakeSimulatedBackends(AcceleratorOf(job.environment), MakeCpuBackend(),
                               job.environment.evaluator);
}

// Written parts are placed already and list what they assume, so their chip needs no operators. A
// manifest may leave the float type of a built-in chip unsaid.
std::shared_ptr<const Profile> ProfileOfParts(const Manifest& manifest) {
  Profile profile = ParseProfile("[]", "parts");
  profile.name = manifest.profile;
  profile.float_type = manifest.float_type;
  if (!IsFloat(profile.float_type) && llvm::is_contained(BuiltinProfileNames(), profile.name))
    profile.float_type = LoadProfile(profile.name)->float_type;
  return std::make_shared<const Profile>(std::move(profile));
}

// The parts run as they were written only on the target that their manifest is.
std::unique_ptr<Model> ReadParts(Job& job) {
  const std::string path = FindManifest(job.model_path);
  const Manifest* own = job.environment.target.properties.Find<Manifest>();
  const bool places = own && own->path == path;
  std::unique_ptr<Model> model =
      JoinParts(places ? *own : ReadManifest(path), job.registry->ops(), places);
  KeepForOtherSizes(*model, job);
  return model;
}

std::optional<TargetDef> ProfileTarget(const std::string& name) {
  if (!IsTargetFile(name) && !llvm::is_contained(BuiltinProfileNames(), name)) return std::nullopt;
  std::optional<Manifest> manifest;
  if (FindManifest(name) == name) manifest = ReadManifest(name);
  const std::shared_ptr<const Profile> profile =
      manifest ? ProfileOfParts(*manifest) : LoadProfile(name);
  TargetDef target(name);
  if (manifest) target.With(*manifest);
  for (const auto& [op, limits] : profile->operators) {
    if (llvm::is_contained(op, '.')) target.Has(op);
  }
  return target.Passes(manifest ? PassList() : ListFor(*profile))
      .With(profile)
      .With(QuantizedFormOf(*profile))
      .RunsOnAll(Simulate)
      .WritesNoFunctions()
      .Host("");
}

}  // namespace

void AddAcceleratorTargets(Registry& registry) {
  for (PassDef& pass : LegalizingPasses()) registry.AddPass(std::move(pass));
  registry.AddPass(AcceleratorPartitionPass());
  registry.AddTargets({BuiltinProfileNames(), ProfileTarget});
  registry.AddImporter(
      {[](const Job& job) { return !job.source && !FindManifest(job.model_path).empty(); },
       ReadParts});
}

}  // namespace tenon
