#include "pass_builder/lists.h"

namespace tenon::lists {

List AcceleratorList() { return OnnxList(); }

}  // namespace tenon::lists
