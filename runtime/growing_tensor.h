// Tensors that grow in place, as a key/value cache does when it is fed back.
//
// Each is the first entries, along one axis, of a larger array. The array is only ever appended
// to, so a longer tensor shares it with the shorter ones, and these keep their values. Only the
// longest can grow in place; any other is copied, so one past may be continued in several ways.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "runtime/backend.h"

namespace tenon {

class TensorPool;

class GrowingTensor final : public DeferredBytes {
 public:
  // Null for any other tensor.
  static const GrowingTensor* Of(const Tensor& tensor);

  // Memory for a tensor that `extends` `past` along `axis`, or else merely succeeds it. If its
  // address is not the past's, it is uninitialised. It is dense and has the array to itself, unless
  // `past` was made here too: only a tensor that is fed back gains room.
  static Tensor After(const Tensor& past, bool extends, const TensorSpec& spec, int64_t axis,
                      TensorPool& pool);

  GrowingTensor(const GrowingTensor&) = delete;
  GrowingTensor& operator=(const GrowingTensor&) = delete;
  ~GrowingTensor() override;

  std::byte* address() const;
  const Room& room() const;
  // If so, other tensors may lie in the same bytes, and nobody may write to it.
  bool has_room() const { return room().capacity > 0; }

  // An array on a device that has the same room and the same first entries, and who may use it.
  struct Mirror {
    std::shared_ptr<std::byte> data;
    uint64_t session = 0;
  };
  const Mirror& mirror() const { return mirror_; }
  // For its maker, before anyone else has it. It must have room.
  void SetMirror(Mirror mirror) const { mirror_ = std::move(mirror); }

  const std::byte* Get() const override;

 private:
  struct Array;
  GrowingTensor(std::shared_ptr<Array> array, Ints shape, int64_t length_before);

  std::shared_ptr<Array> array_;
  Ints shape_;
  // Of the tensor that it extends in place; its own length if there is none.
  int64_t length_before_;
  // Its own copy without the gaps, once somebody has asked for that.
  mutable std::atomic<const Tensor*> dense_ = nullptr;
  mutable Mirror mirror_;
};

// Where the tensor's first element lies. Unlike `bytes()`, this copies nothing.
const std::byte* FirstByte(const Tensor& tensor);

}  // namespace tenon
