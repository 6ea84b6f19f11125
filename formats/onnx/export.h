// The IR as ONNX. The same model and options give the same bytes.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "ir/model.h"
#include "support/verdict.h"

namespace tenon {

struct ExportOptions {
  // Of the standard domain; 0 for the model's own.
  int64_t opset = 0;
  // Writes `tenon.*` operators as local functions. Otherwise they are decomposed in place.
  bool fused_as_functions = false;
  // Puts large constants in "<path>.data". A model too large for one file does so in any case.
  bool external_data = false;
};

// Writes whole files or none, where the current job may (support/job_files.h). An operator
// that the opset lacks is decomposed, or else refused by name with Unimplemented.
void ExportOnnx(const Model& model, const std::string& path, const ExportOptions& options = {});

std::string ExportOnnxBytes(const Model& model, const ExportOptions& options = {});

// The nodes that such a file holds outside its functions, by operator.
std::map<std::string, size_t> CountWrittenOperators(const Model& model,
                                                    const ExportOptions& options);

// Whether `op` can be written as one node at `opset` (0 for the model's own), with a first operand
// of `dtype` and with these attributes. It cannot if ONNX Runtime is known to refuse it there.
Verdict CanWriteOnnx(const Model& model, int64_t opset, std::string_view op, DType dtype,
                     const Attributes& attributes);

}  // namespace tenon
