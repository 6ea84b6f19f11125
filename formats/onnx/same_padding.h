// ONNX Runtime departs from the standard on `auto_pad=SAME_*` in two ways. Its pools leave dilation
// out of the padding. And where the strides leave pixels over, the padding goes negative, so that
// the first window starts inside the image. Such a node is held over.
#pragma once

#include <cstdint>
#include <string_view>

#include "formats/onnx/upgrade.h"

namespace tenon::onnx_format {

// Whether `op` has such padding.
bool MayDisputePadding(std::string_view op);

// Whether the two differ on this node, for some size that its operand may have.
bool DisputesPadding(const Draft& draft, int64_t version);

// Gives the definition of such a node, which has its form, ONNX Runtime's meaning.
void DefineDisputedPadding(OpDef& def);

}  // namespace tenon::onnx_format
