#pragma once

#include <string_view>

#include "support/make_error.h"

namespace tenon {

// A driver's threads do not survive a fork, and a child would wait for them for ever. So a child
// makes no call into a driver that its parent started, not even to release what it inherited.
inline Error ForkedDriver(std::string_view name) {
  return Unavailable("the {} driver was started before this process was forked", name)
      .WithHint("Fork before the first GPU predictor is made, or spawn the process instead.");
}

}  // namespace tenon
