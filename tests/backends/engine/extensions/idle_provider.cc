// A plugin provider that takes no node. It prints the option `greeting` when it is given one.
#include <onnxruntime/core/session/onnxruntime_c_api.h>

#include <cstdio>

namespace {

const OrtApi* api = nullptr;

constexpr auto kName = [](auto...) noexcept { return "IdleExecutionProvider"; };
constexpr auto kSucceed = [](auto...) noexcept -> OrtStatus* { return nullptr; };
constexpr auto kNothing = [](auto...) noexcept {};

OrtStatus* OfferDevice(OrtEpFactory* factory, const OrtHardwareDevice* const* hardware,
                       size_t /*count*/, OrtEpDevice** devices, size_t /*room*/,
                       size_t* offered) noexcept {
  *offered = 1;
  return api->GetEpApi()->CreateEpDevice(factory, hardware[0], nullptr, nullptr, devices);
}

OrtStatus* Create(OrtEpFactory* /*factory*/, const OrtHardwareDevice* const* /*hardware*/,
                  const OrtKeyValuePairs* const* /*metadata*/, size_t /*count*/,
                  const OrtSessionOptions* options, const OrtLogger* /*logger*/,
                  OrtEp** made) noexcept {
  char greeting[64] = {};
  size_t size = sizeof greeting;
  api->ReleaseStatus(
      api->GetSessionConfigEntry(options, "ep.idleexecutionprovider.greeting", greeting, &size));
  std::fputs(greeting, stderr);

  static OrtEp provider = {};
  provider.ort_version_supported = ORT_API_VERSION;
  provider.GetName = kName;
  provider.GetCapability = kSucceed;
  provider.Compile = kSucceed;
  provider.ReleaseNodeComputeInfos = kNothing;
  *made = &provider;
  return nullptr;
}

}  // namespace

extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        size_t /*room*/, size_t* count) {
  api = base->GetApi(ORT_API_VERSION);
  static OrtEpFactory factory = {};
  factory.ort_version_supported = ORT_API_VERSION;
  factory.GetName = factory.GetVendor = kName;
  factory.GetVersion = [](auto...) noexcept { return "1.0.0"; };
  factory.GetVendorId = [](auto...) noexcept { return uint32_t{0}; };
  factory.GetSupportedDevices = OfferDevice;
  factory.CreateEp = Create;
  factory.ReleaseEp = kNothing;
  factory.CreateAllocator = kSucceed;
  factory.ReleaseAllocator = kNothing;
  factory.CreateDataTransfer = kSucceed;
  factory.IsStreamAware = [](auto...) noexcept { return false; };
  factory.GetNumCustomOpDomains = kSucceed;
  factory.GetCustomOpDomains = kSucceed;
  *factories = &factory;
  *count = 1;
  return nullptr;
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) { return nullptr; }
