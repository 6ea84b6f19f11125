#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "ir/graph.h"
#include "runtime/device/device.h"

namespace tenon {

// A program's constants in the forms that its kernels read. Thread-safe.
class WeightCache {
 public:
  // `device`, if there is one, outlives the cache.
  explicit WeightCache(Device* device = nullptr);
  ~WeightCache();

  // Calls `pack` only the first time that it meets this constant and format.
  Tensor Get(const Value& constant, const std::string& format, const std::function<Tensor()>& pack);

  bool HasPacked(const Value& constant) const;

  // As Get, in the device's memory. The empty format is the constant as it stands. A constant
  // is known by its bytes, so the model may still be edited.
  std::shared_ptr<std::byte> GetUploaded(const Tensor& constant, const std::string& format,
                                         const std::function<Tensor()>& pack);
  // A copy on the device that is ready for any stream, and is not kept here.
  std::shared_ptr<std::byte> Upload(const Tensor& tensor);

  // Of what is kept on the host, and on the device.
  size_t byte_size() const;
  size_t uploaded_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon
