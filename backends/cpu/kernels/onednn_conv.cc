#include "backends/cpu/kernels/onednn_conv.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <map>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/operands.h"
#include "eval/indexing.h"
#include "support/errors.h"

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
  // By layout, then by the count of spatial axes.
  constexpr dnnl_format_tag_t kTags[][3] = {{dnnl_ncw, dnnl_nchw, dnnl_ncdhw},
                                            {dnnl_nwc, dnnl_nhwc, dnnl_ndhwc},
                                            {dnnl_nCw8c, dnnl_nChw8c, dnnl_nCdhw8c},
                                            {dnnl_nCw16c, dnnl_nChw16c, dnnl_nCdhw16c}};
  return Tagged(spec.shape, kTags[static_cast<int>(spec.layout)][spec.rank() - 3]);
}

void AppendActivation(dnnl_post_ops_t steps, const Activation& activation) {
  static const std::map<std::string_view, dnnl_alg_kind_t> kAlgorithms = {
      {"Clip", dnnl_eltwise_clip},           {"Elu", dnnl_eltwise_elu},
      {"Gelu", dnnl_eltwise_gelu_erf},       {"HardSigmoid", dnnl_eltwise_hardsigmoid},
      {"HardSwish", dnnl_eltwise_hardswish}, {"LeakyRelu", dnnl_eltwise_relu},
      {"Relu", dnnl_eltwise_relu},           {"Sigmoid", dnnl_eltwise_logistic},
      {"Swish", dnnl_eltwise_swish},         {"Tanh", dnnl_eltwise_tanh}};
  const dnnl_alg_kind_t algorithm =
      activation.approximates_with_tanh ? dnnl_eltwise_gelu_tanh : kAlgorithms.at(activation.op);
  const bool is_hard_swish = algorithm == dnnl_eltwise_hardswish;
  Check(dnnl_post_ops_append_eltwise(steps, algorithm, is_hard_swish ? 1.f / 6 : activation.alpha,
                                     is_hard_swish ? 0.5f : activation.beta));
}

std::shared_ptr<dnnl_primitive_attr> AttributesOf(const ConvProblem& problem) {
  const auto steps = Make(dnnl_post_ops_create, dnnl_post_ops_destroy);
  if (problem.accumulates) Check(dnnl_post_ops_append_sum(steps.get(), 1, 0, dnnl_data_type_undef));
  if (!problem.activation.op.empty()) AppendActivation(steps.get(), problem.activation);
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

}  // namespace

struct OneDnnConv::State {
  int threads;
  Description plain_weights;
  std::shared_ptr<dnnl_primitive_desc> description;
  std::shared_ptr<dnnl_primitive> primitive;

  const_dnnl_memory_desc_t Argument(int role) const {
    return dnnl_primitive_desc_query_md(description.get(), dnnl_query_exec_arg_md, role);
  }
};

OneDnnConv::OneDnnConv(const ConvProblem& problem) {
  const ThreadCount count(problem.threads);
  Ints weights = problem.weights;
  if (problem.groups > 1) {
    weights[0] /= problem.groups;
    weights.insert(weights.begin(), problem.groups);
  }
  // oneDNN counts the gaps between taps.
  Ints gaps = problem.window.dilations;
  for (int64_t& gap : gaps) --gap;
  const Description bias = problem.has_bias ? Tagged({problem.y.shape[1]}, dnnl_x) : nullptr;

  const auto description =
      Make(dnnl_convolution_forward_primitive_desc_create, dnnl_primitive_desc_destroy, Engine(),
           dnnl_forward_inference, dnnl_convolution_direct, Image(problem.x).get(),
           Tagged(weights, dnnl_format_tag_any).get(), bias.get(), Image(problem.y).get(),
           problem.window.strides.data(), gaps.data(), Numbers(problem.window.pads_begin).data(),
           Numbers(problem.window.pads_end).data(), AttributesOf(problem).get());
  state_ = std::make_shared<State>(
      problem.threads,
      Make(dnnl_memory_desc_create_with_strides, dnnl_memory_desc_destroy,
           static_cast<int>(weights.size()), weights.data(), dnnl_f32,
           RowMajorStrides(weights).data()),
      description, Make(dnnl_primitive_create, dnnl_primitive_destroy, description.get()));
}

std::string OneDnnConv::weight_format() const {
  const_dnnl_memory_desc_t packed = state_->Argument(DNNL_ARG_WEIGHTS);
  size_t size = 0;
  Check(dnnl_memory_desc_get_blob(nullptr, &size, packed));
  std::string format(size, '\0');
  Check(dnnl_memory_desc_get_blob(reinterpret_cast<uint8_t*>(format.data()), &size, packed));
  return format;
}

int64_t OneDnnConv::packed_floats() const {
  return static_cast<int64_t>(dnnl_memory_desc_get_size(state_->Argument(DNNL_ARG_WEIGHTS)) /
                              sizeof(float));
}

void OneDnnConv::Pack(const void* weights, float* packed) const {
  const ThreadCount count(state_->threads);
  const_dnnl_memory_desc_t from = state_->plain_weights.get(),
                           to = state_->Argument(DNNL_ARG_WEIGHTS);
  const auto description = Make(dnnl_reorder_primitive_desc_create, dnnl_primitive_desc_destroy,
                                from, Engine(), to, Engine(), nullptr);
  const auto reorder = Make(dnnl_primitive_create, dnnl_primitive_destroy, description.get());
  Call call(reorder.get(), state_->threads);
  call.Add(DNNL_ARG_FROM, from, weights);
  call.Add(DNNL_ARG_TO, to, packed);
  call();
}

size_t OneDnnConv::scratch_bytes() const {
  return dnnl_memory_desc_get_size(state_->Argument(DNNL_ARG_SCRATCHPAD));
}

Launch OneDnnConv::Bind(const float* x, const float* packed, const float* bias, float* y,
                        void* scratch) const {
  Call call(state_->primitive.get(), state_->threads);
  const auto add = [&](int role, const void* data) {
    call.Add(role, state_->Argument(role), data);
  };
  add(DNNL_ARG_SRC, x);
  add(DNNL_ARG_WEIGHTS, packed);
  add(DNNL_ARG_DST, y);
  if (bias) add(DNNL_ARG_BIAS, bias);
  if (scratch_bytes() > 0) add(DNNL_ARG_SCRATCHPAD, scratch);
  return call;
}

}  // namespace tenon::cpu
