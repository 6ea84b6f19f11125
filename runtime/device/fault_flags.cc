#include "runtime/device/fault_flags.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/make_error.h"

namespace tenon {
namespace {

// Each flag is as aligned as any other operand.
constexpr size_t kPageBytes = 4096, kFlagsPerPage = kPageBytes / kDeviceOperandAlignment;
constexpr size_t kStride = kDeviceOperandAlignment / sizeof(int32_t);

using Words = std::array<int32_t, kPageBytes / sizeof(int32_t)>;

}  // namespace

std::shared_ptr<FaultFlag> FaultFlags::Add(const Node& node, std::vector<Error> faults) {
  const auto is_idle = [](const auto& flag) { return flag.use_count() == 1; };
  if (free_.empty() && std::ranges::any_of(flags_, is_idle)) {
    stream_.Wait();
    ThrowIfRaised();
    for (size_t index = 0; index < flags_.size(); ++index) {
      if (is_idle(flags_[index])) free_.push_back(index);
    }
  }
  if (free_.empty()) AddPage();
  const std::shared_ptr<FaultFlag>& flag = flags_[free_.back()];
  free_.pop_back();
  *flag = {flag->address, &node, std::move(faults), added_++};
  return flag;
}

void FaultFlags::AddPage() {
  Page page = {};
  if (mapper_) {
    const MappedMemory mapped = mapper_->AllocateMapped(kPageBytes);
    page = {mapped.host, mapped.on_device};
  } else {
    page.memory = device_.Allocate(kPageBytes);
    page.on_device = page.memory.get();
  }
  Lower(page);
  for (size_t offset = 0; offset < kPageBytes; offset += kDeviceOperandAlignment) {
    free_.push_back(flags_.size());
    flags_.push_back(std::make_shared<FaultFlag>(page.on_device + offset));
  }
  pages_.push_back(std::move(page));
}

void FaultFlags::Lower(const Page& page) {
  constexpr std::array<std::byte, kPageBytes> kZeros = {};
  if (!mapper_) return stream_.Upload(page.on_device, kZeros.data(), kPageBytes);
  std::ranges::copy(kZeros, page.memory.get());
}

std::optional<Error> FaultFlags::FirstRaised() {
  const FaultFlag* first = nullptr;
  size_t fault = 0;
  for (size_t page = 0; page < pages_.size(); ++page) {
    Words copy;
    const auto* words = reinterpret_cast<const volatile int32_t*>(pages_[page].memory.get());
    if (!mapper_) {
      stream_.Download(reinterpret_cast<std::byte*>(copy.data()), pages_[page].on_device,
                       kPageBytes);
      words = copy.data();
    }
    for (size_t index = 0; index < kFlagsPerPage; ++index) {
      const size_t raised = words[index * kStride];
      if (raised == 0) continue;
      const FaultFlag& flag = *flags_[page * kFlagsPerPage + index];
      TENON_CHECK(raised <= flag.faults.size());
      if (first && first->order < flag.order) continue;
      first = &flag;
      fault = raised - 1;
    }
  }
  if (!first) return std::nullopt;
  return first->faults[fault].At(Describe(*first->node));
}

// A graph that the caller has captured raises flags without a run, so mapped ones are always read.
void FaultFlags::ThrowIfRaised() {
  if (!std::exchange(armed_, false) && !mapper_) return;
  const std::optional<Error> error = FirstRaised();
  if (!error) return;
  // The kernel that raised it may be running still.
  stream_.Wait();
  for (const Page& page : pages_) Lower(page);
  throw Error(*error);
}

}  // namespace tenon
