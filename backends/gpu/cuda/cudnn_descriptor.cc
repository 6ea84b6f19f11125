#include "backends/gpu/cuda/cudnn_descriptor.h"

#include <algorithm>
#include <utility>

#include "support/make_error.h"

namespace tenon::cuda {
namespace {

// cuDNN 9 numbers its failures from 1000, so this means nothing there.
constexpr int kAllocationFailedInCudnn8 = 2;

std::vector<cudnnBackendDescriptor_t> Handles(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& descriptor : descriptors) handles.push_back(descriptor.get());
  return handles;
}

}  // namespace

CudnnLibrary::CudnnLibrary(std::shared_ptr<const Context> owner) : context(std::move(owner)) {
  const auto lock = context->ExcludeCaptures();
  const Context::Scope scope(*context);
  cudnnHandle_t created = nullptr;
  Check(cudnnCreate(&created), "start");
  handle = context->Own(created,
                        [set_stream = cudnnSetStream, destroy = cudnnDestroy](cudnnHandle_t owned) {
                          set_stream(owned, nullptr);
                          destroy(owned);
                        });
}

void CudnnLibrary::Check(cudnnStatus_t status, std::string_view action) const {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const bool lacks_memory = status == kAllocationFailedInCudnn8 ||
                            status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                            status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  throw Error(lacks_memory ? ErrorCategory::kResourceExhausted : ErrorCategory::kExternal,
              Format("cuDNN cannot {}: {}", action, cudnnGetErrorString(status)));
}

void CudnnLibrary::UseStream(CUstream stream) const {
  Check(cudnnSetStream(handle.get(), stream), "use the stream");
}

// The members are destroyed last to first, and a descriptor must go before what it refers to.
struct Descriptor::State {
  std::shared_ptr<const CudnnLibrary> api;
  std::string signature;
  std::vector<std::shared_ptr<const State>> parts = {};
  std::shared_ptr<void> handle = {};
};

Descriptor::Descriptor(std::shared_ptr<const CudnnLibrary> library,
                       cudnnBackendDescriptorType_t type)
    : state_(new State{std::move(library), Format("{}", static_cast<int>(type))}) {
  const CudnnLibrary& api = *state_->api;
  cudnnBackendDescriptor_t created = nullptr;
  api.Check(api.cudnnBackendCreateDescriptor(type, &created), "create a descriptor");
  state_->handle = api.context->Own(created, api.cudnnBackendDestroyDescriptor);
}

Descriptor& Descriptor::SetArray(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                                 size_t count, const void* values, size_t width) {
  const CudnnLibrary& api = *state_->api;
  api.Check(api.cudnnBackendSetAttribute(get(), name, type, static_cast<int64_t>(count), values),
            Format("take attribute {}", static_cast<int>(name)));
  state_->signature += Format(" {}*{}:", static_cast<int>(name), count);
  state_->signature.append(static_cast<const char*>(values), count * width);
  return *this;
}

Descriptor& Descriptor::Set(cudnnBackendAttributeName_t name, cudnnHandle_t handle) {
  return SetArray(name, CUDNN_TYPE_HANDLE, 1, static_cast<const void*>(&handle), /*width=*/0);
}

// The terminating null is part of the attribute.
Descriptor& Descriptor::SetText(cudnnBackendAttributeName_t name, const std::string& text) {
  return SetArray(name, CUDNN_TYPE_CHAR, text.size() + 1, text.c_str(), /*width=*/0);
}

Descriptor& Descriptor::Set(cudnnBackendAttributeName_t name, const Descriptor& part) {
  return Set(name, std::vector{part});
}

Descriptor& Descriptor::Set(cudnnBackendAttributeName_t name,
                            const std::vector<Descriptor>& parts) {
  SetArray(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, parts.size(), Handles(parts).data(), /*width=*/0);
  for (const Descriptor& part : parts) {
    state_->signature += "(" + part.signature() + ")";
    state_->parts.push_back(part.state_);
  }
  return *this;
}

Descriptor Descriptor::Finalized() const {
  state_->api->Check(state_->api->cudnnBackendFinalize(get()), "accept a descriptor");
  return *this;
}

int64_t Descriptor::GetArray(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                             int64_t most, void* values) const {
  const CudnnLibrary& api = *state_->api;
  int64_t count = 0;
  api.Check(api.cudnnBackendGetAttribute(get(), name, type, most, &count, values),
            Format("give attribute {}", static_cast<int>(name)));
  return values ? std::min(count, most) : count;
}

std::string Descriptor::GetText(cudnnBackendAttributeName_t name) const {
  std::string text(GetArray(name, CUDNN_TYPE_CHAR, 0, nullptr), '\0');
  GetArray(name, CUDNN_TYPE_CHAR, std::ssize(text), text.data());
  return text.substr(0, text.find('\0'));
}

int64_t Descriptor::CountParts(cudnnBackendAttributeName_t name) const {
  return GetArray(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
}

// The library fills descriptors that the caller has created.
std::vector<Descriptor> Descriptor::GetParts(cudnnBackendAttributeName_t name,
                                             cudnnBackendDescriptorType_t type,
                                             int64_t most) const {
  std::vector<Descriptor> parts;
  if (most == 0) return parts;
  while (std::ssize(parts) < most) {
    parts.emplace_back(state_->api, type).state_->parts.push_back(state_);
  }
  const int64_t count = GetArray(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, Handles(parts).data());
  parts.erase(parts.begin() + count, parts.end());
  return parts;
}

cudnnBackendDescriptor_t Descriptor::get() const { return state_->handle.get(); }
const std::string& Descriptor::signature() const { return state_->signature; }

}  // namespace tenon::cuda
