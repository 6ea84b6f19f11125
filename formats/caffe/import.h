#pragma once

#include <memory>
#include <string>
#include <string_view>
#include "formats/import_options.h"
#include "ir/model.h"
#include "ops/op_registry.h"

namespace tenon {

// A `.prototxt` file. Errors name the file.
std::unique_ptr<Model> ImportCaffe(const std::string& path, const ImportOptions& options,
                                   std::shared_ptr<const OpRegistry> ops);

}  // namespace tenon
