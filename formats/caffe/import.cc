#include "formats/caffe/import.h"

#include "support/errors.h"

namespace tenon {

std::unique_ptr<Model> ImportCaffe(const std::string&, const ImportOptions&,
                                   std::shared_ptr<const OpRegistry>) {
  throw Unimplemented("not built yet");
}

}  // namespace tenon
