#pragma once

#include <memory>
#include <set>
#include <string>

#include "backends/gpu/device/symbol.h"
#include "backends/gpu/opencl/opencl_device.h"

namespace tenon::testing {

// The OpenCL device, counting what is compiled, copied, recorded and replayed.
class RecordingDevice : public GpuDevice {
 public:
  std::string name() const override { return real_->name(); }
  Dialect dialect() const override { return real_->dialect(); }
  int multiprocessors() const override { return 128; }
  std::shared_ptr<std::byte> Allocate(size_t bytes) override { return real_->Allocate(bytes); }
  std::unique_ptr<Stream> OpenStream(void*) override { return std::make_unique<Recorder>(*this); }
  GpuFunction Compile(const KernelSource& source) override {
    symbols.insert(SymbolOf(source));
    return [function = real_->Compile(source)](Stream& stream, auto addresses, auto sizes) {
      function(*static_cast<Recorder&>(stream).real, addresses, sizes);
    };
  }
  std::optional<Kernel> LibraryKernel(const KernelRequest&, const Generator&) override {
    return {};
  }

  std::set<std::string> symbols;
  // In bytes.
  size_t uploaded = 0;
  size_t downloaded = 0;
  int recordings = 0;
  int replays = 0;

 private:
  struct Recorder : Stream {
    explicit Recorder(RecordingDevice& owner)
        : device(owner), real(owner.real_->OpenStream(nullptr)) {}
    void Upload(std::byte* to, const std::byte* from, size_t n) override {
      device.uploaded += n;
      real->Upload(to, from, n);
    }
    void Download(std::byte* to, const std::byte* from, size_t n) override {
      device.downloaded += n;
      real->Download(to, from, n);
    }
    void Copy(std::byte* to, const std::byte* from, size_t n) override { real->Copy(to, from, n); }
    void CopyRows(std::byte* to, size_t to_pitch, const std::byte* from, size_t from_pitch,
                  size_t n, size_t rows) override {
      real->CopyRows(to, to_pitch, from, from_pitch, n, rows);
    }
    void Wait() override { real->Wait(); }
    std::function<void()> Record(std::function<void()> launches) override {
      ++device.recordings;
      return [this, launches] {
        ++device.replays;
        launches();
      };
    }

    RecordingDevice& device;
    std::unique_ptr<Stream> real;
  };

  std::shared_ptr<GpuDevice> real_ = OpenOpenClDevice({});
};

}  // namespace tenon::testing
