// oneDNN's activations turn NaN into a number, so the activation is a pass of tenon's own.

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <pthread.h>

#include <memory>
#include <string>
#include <vector>

#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/simd/pointwise.h"
#include "eval/indexing.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

void Check(dnnl_status_t status) {
  if (status == dnnl_success) return;
  if (status == dnnl_out_of_memory) throw ResourceExhausted("oneDNN is out of memory");
  if (status == dnnl_unimplemented || status == dnnl_invalid_arguments) {
    throw Unimplemented("oneDNN has no kernel for these sizes");
  }
  throw External("oneDNN failed: {}", dnnl_status2str(status));
}

// Owns what a `dnnl_*_create` function makes.
template <typename T, typename... Parameters, typename... Arguments>
std::shared_ptr<T> Make(dnnl_status_t (*create)(T**, Parameters...), dnnl_status_t (*destroy)(T*),
                        Arguments... arguments) {
  T* handle = nullptr;
  Check(create(&handle, arguments...));
  return {handle, destroy};
}

using Description = std::shared_ptr<dnnl_memory_desc>;

dnnl_engine_t Engine() {
  // Never destroyed, since a program may outlive any static object.
  static const dnnl_engine_t kEngine = [] {
    dnnl_engine_t engine = nullptr;
    Check(dnnl_engine_create(&engine, dnnl_cpu, 0));
    return engine;
  }();
  return kEngine;
}

// oneDNN takes its thread count from the calling thread's OpenMP setting.
class ThreadCount {
 public:
  explicit ThreadCount(int threads) : before_(omp_get_max_threads()) {
    // A forked child would wait for ever for OpenMP's threads, so they end before a fork.
    [[maybe_unused]] static const int kWatching =
        pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
    omp_set_num_threads(threads);
  }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { omp_set_num_threads(before_); }

 private:
  int before_;
};

Description Tagged(const Ints& shape, dnnl_format_tag_t tag) {
  return Make(dnnl_memory_desc_create_with_tag, dnnl_memory_desc_destroy,
              static_cast<int>(shape.size()), shape.data(), dnnl_f32, tag);
}

Description Image(const TensorSpec& spec) {
  constexpr dnnl_format_tag_t kChannelsLast[] = {dnnl_nwc, dnnl_nhwc, dnnl_ndhwc};
  return Tagged(spec.shape, kChannelsLast[spec.rank() - 3]);
}

std::shared_ptr<dnnl_primitive_attr> AttributesFor(bool accumulates) {
  const auto steps = Make(dnnl_post_ops_create, dnnl_post_ops_destroy);
  if (accumulates) Check(dnnl_post_ops_append_sum(steps.get(), 1, 0, dnnl_data_type_undef));
  auto attributes = Make(dnnl_primitive_attr_create, dnnl_primitive_attr_destroy);
  Check(dnnl_primitive_attr_set_post_ops(attributes.get(), steps.get()));
  Check(dnnl_primitive_attr_set_scratchpad_mode(attributes.get(), dnnl_scratchpad_mode_user));
  Check(dnnl_primitive_attr_set_fpmath_mode(attributes.get(), dnnl_fpmath_mode_strict));
  return attributes;
}

// A primitive with its arguments.
class Call {
 public:
  Call(dnnl_primitive_t primitive, int threads)
      : primitive_(primitive),
        threads_(threads),
        stream_(
            Make(dnnl_stream_create, dnnl_stream_destroy, Engine(), dnnl_stream_default_flags)) {}

  void Add(int role, const_dnnl_memory_desc_t description, const void* data) {
    memories_.push_back(Make(dnnl_memory_create, dnnl_memory_destroy, description, Engine(),
                             const_cast<void*>(data)));
    arguments_.push_back({role, memories_.back().get()});
  }

  void operator()() const {
    const ThreadCount count(threads_);
    Check(dnnl_primitive_execute(primitive_, stream_.get(), static_cast<int>(arguments_.size()),
                                 arguments_.data()));
  }

 private:
  dnnl_primitive_t primitive_;
  int threads_;
  std::shared_ptr<dnnl_stream> stream_;
  std::vector<std::shared_ptr<dnnl_memory>> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

// The convolution itself, with the form that it wants its weights in.
class Primitive {
 public:
  explicit Primitive(const Convolution& conv) : threads_(conv.request.threads) {
    const ThreadCount count(threads_);
    Ints weights = conv.request.inputs[Convolution::kWeights].shape;
    weights[0] = conv.outputs;
    if (conv.groups > 1) weights.insert(weights.begin(), conv.groups);
    plain_weights_ = Make(dnnl_memory_desc_create_with_strides, dnnl_memory_desc_destroy,
                          static_cast<int>(weights.size()), weights.data(), dnnl_f32,
                          RowMajorStrides(weights).data());
    // oneDNN counts the gaps between taps.
    Ints gaps = conv.window.dilations;
    for (int64_t& gap : gaps) --gap;
    const Description bias =
        conv.request.Has(Convolution::kBias) ? Tagged({conv.y.shape[1]}, dnnl_x) : nullptr;
    description_ =
        Make(dnnl_convolution_forward_primitive_desc_create, dnnl_primitive_desc_destroy, Engine(),
             dnnl_forward_inference, dnnl_convolution_direct, Image(conv.x).get(),
             Tagged(weights, dnnl_format_tag_any).get(), bias.get(), Image(conv.y).get(),
             conv.window.strides.data(), gaps.data(), Numbers(conv.window.pads_begin).data(),
             Numbers(conv.window.pads_end).data(),
             AttributesFor(conv.request.Has(Convolution::kResidual)).get());
    primitive_ = Make(dnnl_primitive_create, dnnl_primitive_destroy, description_.get());
  }

  size_t BytesOf(int role) const { return dnnl_memory_desc_get_size(Argument(role)); }

  std::string WeightFormat() const {
    size_t size = 0;
    Check(dnnl_memory_desc_get_blob(nullptr, &size, Argument(DNNL_ARG_WEIGHTS)));
    std::string format(size, '\0');
    Check(dnnl_memory_desc_get_blob(reinterpret_cast<uint8_t*>(format.data()), &size,
                                    Argument(DNNL_ARG_WEIGHTS)));
    return format;
  }

  void Pack(const void* weights, float* packed) const {
    const ThreadCount count(threads_);
    const auto description =
        Make(dnnl_reorder_primitive_desc_create, dnnl_primitive_desc_destroy, plain_weights_.get(),
             Engine(), Argument(DNNL_ARG_WEIGHTS), Engine(), nullptr);
    const auto reorder = Make(dnnl_primitive_create, dnnl_primitive_destroy, description.get());
    Call call(reorder.get(), threads_);
    call.Add(DNNL_ARG_FROM, plain_weights_.get(), weights);
    call.Add(DNNL_ARG_TO, Argument(DNNL_ARG_WEIGHTS), packed);
    call();
  }

  Call Bind(const Buffers& buffers, const float* weights, const void* workspace) const {
    Call call(primitive_.get(), threads_);
    const auto add = [&](int role, const void* data) {
      if (BytesOf(role) > 0) call.Add(role, Argument(role), data);
    };
    add(DNNL_ARG_SRC, buffers.In(0));
    add(DNNL_ARG_WEIGHTS, weights);
    add(DNNL_ARG_BIAS, buffers.In(Convolution::kBias));
    add(DNNL_ARG_DST, buffers.Out());
    add(DNNL_ARG_SCRATCHPAD, workspace);
    return call;
  }

 private:
  const_dnnl_memory_desc_t Argument(int role) const {
    return dnnl_primitive_desc_query_md(description_.get(), dnnl_query_exec_arg_md, role);
  }

  int threads_;
  Description plain_weights_;
  std::shared_ptr<dnnl_primitive_desc> description_;
  std::shared_ptr<dnnl_primitive> primitive_;
};

}  // namespace

Kernel OneDnnConv(const Convolution& conv) {
  const Primitive primitive(conv);
  ScratchPlan scratch;
  const ScratchPlan::Part workspace = scratch.Bytes(primitive.BytesOf(DNNL_ARG_SCRATCHPAD));
  const PackedOperand weights(
      conv.request, Convolution::kWeights, primitive.WeightFormat(),
      static_cast<int64_t>(primitive.BytesOf(DNNL_ARG_WEIGHTS) / sizeof(float)),
      [primitive](const std::byte* from, float* to) { primitive.Pack(from, to); }, scratch);

  const View flat = {{1}};
  const LoopNest copy = LoopNest::Copy({conv.y.size()}, flat, flat);
  const auto& [low, high, then] = conv.activation;
  const bool clips = low != Epilogue().low || high != Epilogue().high;
  const PlaneOp op = clips ? PlaneOp{FloatRoutine("Clip"), low, high} : then;
  const LoopNest activate({op.routine ? conv.y.size() : 0}, {flat, flat}, op);

  const auto bind = [=, threads = conv.request.threads](const Buffers& buffers) -> Launch {
    return [&, threads,
            convolve = primitive.Bind(buffers, weights.Address(buffers), workspace.In(buffers))] {
      weights.Get(buffers);
      const float* residual = buffers.In(Convolution::kResidual);
      if (residual && residual != buffers.Out()) copy.Run(threads, buffers.Out(), {residual});
      convolve();
      activate.Run(threads, buffers.Out(), {buffers.Out()});
    };
  };
  return {bind, scratch.byte_size()};
}

}  // namespace tenon::cpu
