#include "formats/paddle/program.h"

#include <cmath>

#include "support/make_error.h"

namespace tenon::paddle {
namespace {

// Paddle's own limit is 9. The shapes that it records for training have one more.
constexpr size_t kMaxRank = 16;

}  // namespace

void Setting::AddInt(int64_t number) {
  ints.push_back(number);
  reals.push_back(static_cast<double>(number));
}

void Setting::AddReal(double number) {
  const int64_t extreme = number > 0 ? INT64_MAX : INT64_MIN;
  ints.push_back(std::abs(number) < 0x1p63 ? static_cast<int64_t>(number) : extreme);
  reals.push_back(number);
}

std::string Operation::Name() const {
  const Slot* main = nullptr;
  for (const Slot& slot : outputs) {
    const bool is_main = slot.name == "Out" || slot.name == "Y" || slot.name == "Hidden";
    if (!slot.variables.empty() && (!main || is_main)) main = &slot;
  }
  return main ? main->variables.front() : type;
}

DType DTypeOfNumber(int64_t number) {
  static const std::map<int64_t, DType> kTypes = {
      {0, DType::kBool},    {1, DType::kInt16},     {2, DType::kInt32},   {3, DType::kInt64},
      {4, DType::kFloat16}, {5, DType::kFloat32},   {6, DType::kFloat64}, {20, DType::kUInt8},
      {21, DType::kInt8},   {22, DType::kBFloat16},
  };
  const auto found = kTypes.find(number);
  return found == kTypes.end() ? DType::kUnknown : found->second;
}

Type DeclaredType(DType dtype, const Ints& sizes) {
  if (sizes.size() > kMaxRank)
    throw ResourceExhausted("a tensor has {} axes, and the limit is {}", sizes.size(), kMaxRank);
  Dims shape;
  for (const int64_t size : sizes) shape.push_back(size < 0 ? Dim() : size);
  return Type::OfTensor(dtype, std::move(shape));
}

std::string Describe(const Operation& operation) {
  return Format("{} '{}'", operation.type, operation.Name());
}

}  // namespace tenon::paddle
