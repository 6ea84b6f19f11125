#include "eval/datum.h"

#include "ir/type.h"
#include "support/make_error.h"

namespace tenon {

Datum Datum::Sequence(DType dtype, std::vector<Tensor> tensors) {
  Datum datum;
  datum.sequence_ = std::make_shared<const std::vector<Tensor>>(std::move(tensors));
  datum.sequence_dtype_ = dtype;
  return datum;
}

const Tensor& Datum::tensor() const {
  if (!IsTensor())
    throw InvalidArgument("expected a tensor, but got {}", IsNone() ? "nothing" : "a sequence");
  return tensor_;
}

const std::vector<Tensor>& Datum::sequence() const {
  if (!IsSequence())
    throw InvalidArgument("expected a sequence, but got {}", IsNone() ? "nothing" : "a tensor");
  return *sequence_;
}

Type TypeOf(const Datum& datum) {
  if (datum.IsTensor()) return Type::Of(datum.tensor());
  if (datum.IsSequence()) return Type::OfSequence(datum.dtype(), std::nullopt);
  Type absent;
  absent.optional = true;
  return absent;
}

}  // namespace tenon
