#include "cli/commands.h"
#include "support/errors.h"

namespace tenon::cli {

ExitStatus Check(const Arguments& /*arguments*/) {
  throw Unimplemented("`tenon check` is not built yet");
}

}  // namespace tenon::cli
