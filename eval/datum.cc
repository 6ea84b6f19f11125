#include "eval/datum.h"

#include "ir/type.h"
#include "support/make_error.h"

namespace tenon {
namespace {

const char* KindOf(const Datum& datum) {
  if (datum.IsTensor()) return "a tensor";
  if (datum.IsSequence()) return "a sequence";
  if (datum.IsMap()) return "a map";
  return datum.IsNone() ? "nothing" : "a sequence of maps";
}

}  // namespace

Datum Datum::Sequence(DType dtype, std::vector<Tensor> tensors) {
  Datum datum;
  datum.sequence_ = std::make_shared<const std::vector<Tensor>>(std::move(tensors));
  datum.sequence_dtype_ = dtype;
  return datum;
}

Datum Datum::Map(TensorMap map) {
  Datum datum = MapSequence({std::move(map)});
  datum.is_one_map_ = true;
  return datum;
}

Datum Datum::MapSequence(std::vector<TensorMap> maps) {
  Datum datum;
  datum.maps_ = std::make_shared<const std::vector<TensorMap>>(std::move(maps));
  return datum;
}

const Tensor& Datum::tensor() const {
  if (!IsTensor()) throw InvalidArgument("expected a tensor, but got {}", KindOf(*this));
  return tensor_;
}

const std::vector<Tensor>& Datum::sequence() const {
  if (!IsSequence()) throw InvalidArgument("expected a sequence, but got {}", KindOf(*this));
  return *sequence_;
}

const std::vector<TensorMap>& Datum::maps() const {
  if (!maps_) throw InvalidArgument("expected maps, but got {}", KindOf(*this));
  return *maps_;
}

Type TypeOf(const Datum& datum) {
  if (datum.IsTensor()) return Type::Of(datum.tensor());
  if (datum.IsSequence()) return Type::OfSequence(datum.dtype(), std::nullopt);
  Type other;
  other.optional = datum.IsNone();
  return other;
}

}  // namespace tenon
