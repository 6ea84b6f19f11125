#include "formats/paddle/import.h"

#include "support/errors.h"

namespace tenon {

std::unique_ptr<Model> ImportPaddle(const std::string&, const ImportOptions&,
                                    std::shared_ptr<const OpRegistry>) {
  throw Unimplemented("not built yet");
}
std::unique_ptr<Model> ImportPaddleBytes(std::string_view, std::string_view, const ImportOptions&,
                                         std::shared_ptr<const OpRegistry>) {
  throw Unimplemented("not built yet");
}

}  // namespace tenon
