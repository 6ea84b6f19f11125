#include "ir/strings.h"

#include <cstring>
#include <utility>

namespace tenon {

Tensor StringTensor(Ints shape, const std::vector<std::string_view>& strings) {
  const auto bytes = std::make_shared<std::string>();
  for (const std::string_view text : strings) {
    const auto length = static_cast<uint32_t>(text.size());
    bytes->append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  }
  return Tensor::Share(DType::kString, std::move(shape),
                       {bytes, reinterpret_cast<const std::byte*>(bytes->data())}, bytes->size());
}

std::vector<std::string_view> StringsOf(const Tensor& tensor) {
  std::vector<std::string_view> strings;
  std::string_view rest(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
  while (rest.size() >= sizeof(uint32_t)) {
    uint32_t length = 0;
    std::memcpy(&length, rest.data(), sizeof length);
    strings.push_back(rest.substr(sizeof length, length));
    rest.remove_prefix(sizeof length + strings.back().size());
  }
  return strings;
}

}  // namespace tenon
