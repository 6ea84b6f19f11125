#include "formats/onnx/import.h"
#include "ir/walk.h"
#include "ops/named_sizes.h"
#include "ops/rejection.h"
#include "ops/verifier.h"
#include "support/make_error.h"
#include "tests/harness/harness.h"

namespace tenon::testing {

std::unique_ptr<Model> Parse(std::string_view text, int64_t opset) {
  const bool has_header = text[text.find_first_not_of(" \n")] == '<';
  const std::string header =
      Format(R"(<ir_version: 10, opset_import: ["": {}, "tenon": 1, "custom": 1]>)", opset);
  std::unique_ptr<Model> model =
      ImportOnnxText(Format("{}{}", has_header ? "" : header, text), Ops());
  for (const Node* node : AllNodes(model->graph())) {
    if (const Error* cause = RejectionOf(*node)) throw Error(*cause);
  }
  // The test states that sizes of one name are equal.
  AssumeNamedSizesEqual(*model);
  Verify(*model);
  return model;
}

}  // namespace tenon::testing
