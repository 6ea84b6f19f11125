#pragma once

#include <memory>
#include <string>
#include <string_view>
#include "formats/import_options.h"
#include "ir/model.h"
#include "ops/op_registry.h"

namespace tenon {

// Whether the file is a program: `__model__`, `model`, a `.pdmodel`, or a `.json` file of Paddle's.
bool IsPaddleProgram(const std::string& path);

// A program or its folder. Errors name the file.
ModelSource OpenPaddle(const std::string& path, const ImportOptions& options,
                       std::shared_ptr<const OpRegistry> ops);

// A program and its combined parameters, in memory.
std::unique_ptr<Model> ImportPaddleBytes(std::string_view program, std::string_view parameters,
                                         const ImportOptions& options,
                                         std::shared_ptr<const OpRegistry> ops);

}  // namespace tenon
