// A small chip. It has one operator, a convolution with an optional Relu, and 4 MiB for weights.
// Everything else runs on the host.
#pragma once

#include <tenon/target.h>

#include <memory>

namespace npu {

inline constexpr const char* kConvAct = "npu.ConvAct";

void DefineConvAct(tenon::OpDef& def);
tenon::PassDef ConvReluPass();
tenon::PassDef ConvPass();
std::shared_ptr<const tenon::Backend> MakeBackend(const tenon::Job& job);

}  // namespace npu
