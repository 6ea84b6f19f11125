#include <vector>

#include "eval/math/families.h"
#include "eval/math/lines.h"
#include "eval/math/softmax.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

void SetLoss(KernelContext& context, const std::vector<double>& log_probabilities) {
  const Attribute* ignored = context.node().FindAttr("ignore_index");
  const int64_t classes = context.In(0).dim(1);
  const Lines lines(context.In(0).shape(), 1);
  const Ints labels = context.In(1).ToInts();
  std::vector<double> losses(labels.size());
  double total = 0;
  double total_weight = 0;
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    if (ignored && labels[i] == ignored->AsInt()) continue;
    if (labels[i] < -classes || labels[i] >= classes) {
      throw OutOfRange("label {} is not among {} classes", labels[i], classes);
    }
    const int64_t label = labels[i] < 0 ? labels[i] + classes : labels[i];
    const double weight = context.Has(2) ? context.In(2).DoubleAt(label) : 1;
    losses[i] = -weight * lines.Get(log_probabilities, i)[label];
    total += losses[i];
    total_weight += weight;
  }
  const std::string& reduction = context.node().String("reduction");
  if (reduction != "none") losses = {reduction == "sum" ? total : total / total_weight};
  context.SetDoubles(0, losses);
}

void NegativeLogLikelihoodLoss(KernelContext& context) {
  SetLoss(context, context.In(0).ToDoubles());
}

void SoftmaxCrossEntropyLoss(KernelContext& context) {
  std::vector<double> scores = context.In(0).ToDoubles();
  const Lines lines(context.In(0).shape(), 1);
  for (int64_t line = 0; line < lines.count(); ++line) {
    std::vector<double> values = lines.Get(scores, line);
    LogSoftmax(values);
    lines.Put(scores, line, values);
  }
  SetLoss(context, scores);
  context.SetDoubles(1, scores);
}

}  // namespace

void AddLossKernels(KernelRegistry& kernels) {
  AddKernel(kernels, "NegativeLogLikelihoodLoss", NegativeLogLikelihoodLoss);
  AddKernel(kernels, "SoftmaxCrossEntropyLoss", SoftmaxCrossEntropyLoss);
}

}  // namespace tenon::math
