#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "formats/import_options.h"
#include "ir/model.h"
#include "ops/op_registry.h"

namespace tenon {

// A `.prototxt` file. Errors name the file.
ModelSource OpenCaffe(const std::string& path, const ImportOptions& options,
                      std::shared_ptr<const OpRegistry> ops);

// What a prototxt offers to a caller.
struct CaffeBlobs {
  // With their declared sizes, which are empty if there are none.
  std::map<std::string, Ints> inputs;
  // Every other blob.
  std::set<std::string> computed;
  // The `outputs`, and the blobs that they are made from.
  std::set<std::string> needed;
};

CaffeBlobs ListCaffeBlobs(const std::string& path, const std::vector<std::string>& outputs);

}  // namespace tenon
