#pragma once

#include <optional>
#include <string>

#include "ir/model.h"
#include "verify/scratch_folder.h"

namespace tenon {

// A part as ONNX, for as long as an engine takes to read it. A small one is kept in memory. A large
// one is a temporary file with external data, which engines map and do not copy.
class PartFile {
 public:
  explicit PartFile(const Model& part);

  // Calls `Session::FromFile` or `Session::FromBytes`.
  template <typename Session, typename Options>
  Session Open(const Options& options) const {
    return folder_ ? Session::FromFile(path(), options) : Session::FromBytes(bytes_, options);
  }

  // Of the nodes, the weights and `context`, in hexadecimal.
  std::string Hash(const std::string& context) const;

 private:
  std::string path() const { return *folder_ / "part.onnx"; }

  std::string bytes_;
  std::optional<ScratchFolder> folder_;
};

}  // namespace tenon
