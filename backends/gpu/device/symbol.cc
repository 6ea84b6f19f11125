#include "backends/gpu/device/symbol.h"

#include <llvm/Support/xxhash.h>

#include "support/make_error.h"

namespace tenon {

std::string SymbolOf(const KernelSource& source) {
  const std::string text = Render(source, "f", Dialect::kOpenCl);
  return Format("{}_{:016x}", source.name, llvm::xxh3_64bits(text));
}

}  // namespace tenon
