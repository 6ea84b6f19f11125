// ONNX into the IR. Operators of every opset are brought into their newest form, without adding a
// node; those that tenon does not know become opaque, as do nodes that its rules reject.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ir/model.h"
#include "ops/op_registry.h"

namespace tenon {

// Reads an `.onnx` or `.onnxtxt` file. External data is mapped. Errors name the file.
std::unique_ptr<Model> ImportOnnx(const std::string& path, std::shared_ptr<const OpRegistry> ops);

// A serialised ModelProto, with no external data.
std::unique_ptr<Model> ImportOnnxBytes(std::string_view bytes,
                                       std::shared_ptr<const OpRegistry> ops);

// A model in ONNX's text syntax.
std::unique_ptr<Model> ImportOnnxText(std::string_view text, std::shared_ptr<const OpRegistry> ops);

// What the file's `value_info` says of `value`. It may be stale, so no rewrite may rely on it.
Type DeclaredOnnxType(const Value& value);

}  // namespace tenon
