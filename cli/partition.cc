#include "cli/commands.h"
#include "support/errors.h"

namespace tenon::cli {

ExitStatus PartitionModel(const Arguments& /*arguments*/) {
  throw Unimplemented("`tenon partition` is not built yet");
}

}  // namespace tenon::cli
