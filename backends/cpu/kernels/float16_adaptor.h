// Lets a float32 kernel run on float16 while its large operands stay as they are.
#pragma once

#include <functional>
#include <vector>

#include "runtime/backend.h"

namespace tenon::cpu {

// `make`'s kernel, which is given its first result and all float16 operands but those `kept` in
// float32. If that result is not float16, the request is passed on as it is.
Kernel AdaptToFloat16(const KernelRequest& request, const std::vector<size_t>& kept,
                      const std::function<Kernel(const KernelRequest&)>& make);

}  // namespace tenon::cpu
