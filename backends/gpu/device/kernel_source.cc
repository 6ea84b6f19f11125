#include "backends/gpu/device/kernel_source.h"

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {

std::string StoredType(DType dtype) {
  if (dtype == DType::kFloat32) return "float";
  if (dtype == DType::kFloat16) return "f16";
  if (dtype == DType::kBFloat16) return "bf16";
  TENON_CHECK(IsInteger(dtype) || dtype == DType::kBool);
  return Format("{}{}", IsSigned(dtype) ? 'i' : 'u', 8 * ByteWidth(dtype));
}

namespace {

std::string Constness(const KernelParameter& parameter) {
  using enum KernelParameter::Kind;
  const bool only_read =
      parameter.kind == kInput || parameter.kind == kPacked || parameter.kind == kTable;
  return only_read ? "const " : "";
}

}  // namespace

std::string Render(const KernelSource& source, const std::string& symbol, Dialect dialect) {
  std::vector<std::string> arguments;
  std::string declarations;
  for (const KernelParameter& parameter : source.parameters) {
    const std::string type = Constness(parameter) + StoredType(parameter.dtype) + "*";
    if (dialect == Dialect::kCuda) {
      arguments.push_back(Format("{} __restrict__ {}", type, parameter.name));
      continue;
    }
    // Many of the buffers are the one arena, so none is `restrict`.
    arguments.push_back(
        Format("GLOBAL {0}u8* {1}_buffer, u64 {1}_offset", Constness(parameter), parameter.name));
    declarations +=
        Format("  GLOBAL {0} {1} = (GLOBAL {0})({1}_buffer + {1}_offset);\n", type, parameter.name);
  }
  for (const SizeArgument& size : source.sizes) {
    arguments.push_back(Format("i64 {}_given", size.name));
    declarations +=
        Format("  const {0} {1} = ({0}){1}_given;\n", StoredType(size.dtype), size.name);
  }
  const auto [x, y, z] = source.group_size;
  const std::string head =
      dialect == Dialect::kCuda
          ? Format("extern \"C\" __global__ void __launch_bounds__({})", x * y * z)
          : Format("__kernel __attribute__((reqd_work_group_size({}, {}, {}))) void", x, y, z);
  return Format("{}\n{} {}(\n    {}) {{\n{}{}}}\n", source.helpers, head, symbol,
                Join(arguments, ",\n    "), declarations, source.body);
}

}  // namespace tenon
