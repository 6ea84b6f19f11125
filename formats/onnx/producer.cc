#include "formats/onnx/producer.h"

#include "formats/onnx/protos.h"
#include "formats/onnx/wire.h"

namespace tenon {

std::string ProducerOf(const Model& model) {
  if (!model.info().carried) return {};
  std::string name, version;
  for (const onnx_format::Field& field : onnx_format::Fields(*model.info().carried)) {
    if (field.number == onnx::ModelProto::kProducerNameFieldNumber) name = field.Bytes();
    if (field.number == onnx::ModelProto::kProducerVersionFieldNumber) version = field.Bytes();
  }
  return name.empty() || version.empty() ? name : name + " " + version;
}

}  // namespace tenon
