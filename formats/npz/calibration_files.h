#pragma once

#include <string>

#include "facts/calibration.h"

namespace tenon {

// An `.npz` archive, or those in a folder, in the order of their names. Nothing is opened until it
// is asked for.
CalibrationData CalibrationFiles(const std::string& path);

}  // namespace tenon
