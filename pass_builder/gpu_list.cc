#include "pass_builder/lists.h"

namespace tenon::lists {

List GpuList() { return OnnxList(); }

}  // namespace tenon::lists
