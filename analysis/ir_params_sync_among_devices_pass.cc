#include "analysis/analysis_passes.h"
#include "runtime/device/weight_upload.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {

AnalysisPass IrParamsSyncAmongDevicesPass() {
  return {
      "ir_params_sync_among_devices_pass",
      "Uploads the weights to the GPU, in the forms that its kernels read. Without it, the first "
      "run does.",
      [](Job& job) {
        const Model& model = job.RequireModel();
        if (!job.wants_program || job.backends.empty()) return;
        Device* const device = job.backends.front()->device();
        if (!device) return;
        if (!job.weights) job.weights = std::make_shared<WeightCache>(device);
        UploadWeights(model, *job.backends.front(), *job.weights);
        job.environment.logger.Info(Format("uploaded {} of weights to {}",
                                           FormatBytes(job.weights->uploaded_bytes()),
                                           device->name()));
      }};
}

}  // namespace tenon
