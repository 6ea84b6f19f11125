#include "runtime/backend.h"

#include <cstdint>
#include <utility>

#include "support/make_error.h"

namespace tenon {

size_t TensorSpec::byte_size() const {
  // Far beyond any memory, and small enough that sums of sizes cannot overflow.
  constexpr int64_t kMaxElements = int64_t{1} << 40;
  const int64_t count = size();
  if (count > kMaxElements) {
    throw ResourceExhausted("a tensor of shape {} does not fit in memory", ToString(ToDims(shape)));
  }
  return static_cast<size_t>(count * BitWidth(dtype) + 7) / 8;
}

Tensor TensorSpec::Over(const std::byte* bytes) const {
  return Tensor::Share(dtype, shape, {std::shared_ptr<void>(), bytes}, byte_size());
}

bool TensorSpec::operator==(const TensorSpec& other) const {
  if (dtype != other.dtype || layout != other.layout || shape != other.shape) return false;
  if (!contents.defined() || !other.contents.defined()) {
    return contents.defined() == other.contents.defined();
  }
  return contents.bytes() == other.contents.bytes() || contents == other.contents;
}

Ints Room::Strides(Ints shape) const {
  if (capacity > 0) shape[axis] = capacity;
  int64_t stride = 1;
  for (size_t index = shape.size(); index-- > 0;) stride *= std::exchange(shape[index], stride);
  return shape;
}

Kernel Kernel::Running(std::function<void(const Buffers&)> run, size_t scratch_bytes) {
  auto bind = [run = std::move(run)](const Buffers& buffers) -> Launch {
    return [&run, &buffers] { run(buffers); };
  };
  return {.bind = std::move(bind), .scratch_bytes = scratch_bytes};
}

Kernel Kernel::View(std::vector<size_t> offsets) { return {.view_offsets = std::move(offsets)}; }

Tensor KernelRequest::Packed(size_t input, const std::string& format,
                             const std::function<Tensor()>& pack) const {
  const Value& value = *node.input(input);
  return value.constant() ? weights.Get(value, format, pack) : pack();
}

std::shared_ptr<std::byte> KernelRequest::Uploaded(size_t input, const std::string& format,
                                                   const std::function<Tensor()>& pack) const {
  const Value& value = *node.input(input);
  return value.constant() ? weights.GetUploaded(*value.constant(), format, pack)
                          : weights.Upload(pack());
}

}  // namespace tenon
