#pragma once

#include <atomic>
#include <map>
#include <string>
#include <string_view>

#include "formats/onnx/protos.h"
#include "ir/tensor.h"
#include "support/files.h"
#include "support/fork.h"

namespace tenon::onnx_format {

// Decodes the tensors of one model. Nothing is allocated until the data is seen to match the
// declared size. Thread-safe.
class TensorReader {
 public:
  // For data that is in no file, and so has no external tensors.
  TensorReader() = default;
  // Large tensors that lie in `file`, the mapping of `path`, share it where they are aligned and
  // the job borrows.
  TensorReader(std::string path, MappedFile file);

  // A sparse tensor comes out dense. Errors name the tensor.
  Tensor Read(const TensorProto& proto) const;

 private:
  Tensor ReadDense(std::string_view encoded) const;
  Tensor ReadSparse(std::string_view encoded) const;
  const MappedFile& DataFile(const std::string& location) const;

  std::string path_;
  MappedFile file_;
  // What the sparse tensors read so far take.
  mutable std::atomic<size_t> dense_bytes_ = 0;
  mutable ForkSafeMutex mutex_;
  mutable std::map<std::string, MappedFile> data_files_;
  // By their encoding, if there is no `file_`: a function's tensors are read again at each
  // expansion, which may come after their file has changed.
  mutable std::map<std::string, Tensor> external_tensors_;
};

}  // namespace tenon::onnx_format
