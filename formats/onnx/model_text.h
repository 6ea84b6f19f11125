// Writes ONNX's text syntax. libonnx's own printer rounds floats, and passes over what it cannot
// spell.
#pragma once

#include <string>
#include <string_view>

namespace tenon::onnx_format {

// Text that ParseModelText turns back into this ModelProto, less the doc strings and metadata of
// all but the model and the payloads of NaNs. A nested graph's name becomes an identifier. Throws
// Unimplemented, with the place, for anything else that the syntax cannot hold.
std::string PrintModelText(std::string_view encoded);

}  // namespace tenon::onnx_format
