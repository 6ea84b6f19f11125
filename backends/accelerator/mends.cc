#include "backends/accelerator/mends.h"

namespace tenon {

std::string_view MendingPass(const Node&, const Breach&) { return {}; }

}  // namespace tenon
