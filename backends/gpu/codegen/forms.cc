#include "backends/gpu/codegen/forms.h"

#include <utility>

namespace tenon::gpu {
namespace {

Dims Completed(const std::optional<Dims>& known, size_t count, const std::string& name) {
  Dims forms = known && known->size() == count ? *known : Dims(count);
  for (size_t index = 0; index < count; ++index) {
    if (!forms[index].IsKnown()) forms[index] = Dim::Symbol(Format("?{}.{}", name, index));
  }
  return forms;
}

}  // namespace

TensorSpec WithForms(TensorSpec spec, const Value& value, const std::string& name) {
  if (!spec.present() || value.constant()) return spec;
  spec.dims = Completed(value.type().shape, spec.shape.size(), name);
  if (spec.contents.defined() && spec.size() <= kMaxTrackedElements)
    spec.elements = Completed(value.type().elements, spec.size(), name + ".element");
  return spec;
}

std::vector<TensorSpec> WithForms(std::span<const TensorSpec> specs, const Values& values,
                                  const std::string& name) {
  std::vector<TensorSpec> formed(specs.begin(), specs.end());
  for (size_t index = 0; index < formed.size(); ++index) {
    if (values[index])
      formed[index] =
          WithForms(std::move(formed[index]), *values[index], Format("{}{}", name, index));
  }
  return formed;
}

Size ElementOf(const TensorSpec& spec, int64_t element) {
  const int64_t value = spec.contents.IntAt(element);
  return spec.elements.empty() ? Size(value) : Size(value, spec.elements[element]);
}

SymbolicOperands::SymbolicOperands(const KernelRequest& request) : node_(request.node) {
  for (const TensorSpec& spec : request.inputs) {
    Type& type = types_.emplace_back(
        Type::OfTensor(spec.dtype, spec.dims.empty() ? ToDims(spec.shape) : spec.dims));
    if (IsInteger(spec.dtype) && !spec.elements.empty() && type.FixedShape())
      type.elements = spec.elements;
    const bool is_fixed = spec.contents.defined() && spec.elements.empty() && type.FixedShape();
    operands_.push_back({spec.present() ? &type : nullptr, is_fixed ? &spec.contents : nullptr});
  }
}

}  // namespace tenon::gpu
