#include "api/predictor.h"

#include <llvm/ADT/STLExtras.h>
#include <nanobind/stl/tuple.h>
#include <sys/stat.h>

#include <mutex>
#include <unordered_set>

#include "eval/runner.h"
#include "python/datums.h"
#include "python/growing_arrays.h"
#include "python/handles.h"
#include "python/ports.h"
#include "runtime/growing_tensor.h"
#include "runtime/program.h"
#include "support/fork.h"
#include "support/job_files.h"

namespace tenon::python {
namespace {

using Arrays = nb::typed<nb::dict, nb::str, Array>;
using AnyList = nb::typed<nb::list, nb::any>;
using Feeds = nb::typed<nb::mapping, nb::str, nb::object>;

// Such a result may be a tensor that the plan worked out once.
bool MayBeFolded(const Tensor& tensor) {
  return tensor.size() <= kMaxFoldedElements && !GrowingTensor::Of(tensor);
}

Array ToResult(const Tensor& tensor) {
  if (MayBeFolded(tensor)) return CopyToArray(tensor);
  return GrowingTensor::Of(tensor) ? ToGrowingArray(tensor) : ToArray(tensor, /*writable=*/true);
}

// Of the program that was built first. A run may build another, for other sizes.
struct Interface {
  explicit Interface(const Graph& graph)
      : inputs(InputsOf(graph)), outputs(OutputsOf(graph)), signature(Signature(graph)) {}

  std::vector<PortView> inputs;
  std::vector<PortView> outputs;
  std::string signature;
};

// Python's threads may share one; they then take turns.
class SharedPredictor {
 public:
  SharedPredictor(std::shared_ptr<Predictor> predictor, std::shared_ptr<const Interface> interface,
                  nb::object recipe)
      : predictor_(std::move(predictor)),
        interface_(std::move(interface)),
        recipe_(std::move(recipe)) {}

  std::shared_ptr<SharedPredictor> Clone() const {
    return std::make_shared<SharedPredictor>(predictor_->Clone(), interface_, recipe_);
  }

  const Predictor& core() const { return *predictor_; }
  const nb::object& recipe() const { return recipe_; }
  const std::shared_ptr<const Interface>& interface() const { return interface_; }

  Arrays Run(const Feeds& feeds) {
    NamedTensors inputs, outputs;
    for (const nb::handle key : feeds.keys()) {
      const auto name = nb::cast<std::string>(nb::str(key));
      try {
        const nb::object feed = feeds[key];
        Tensor given = FromGrowingArray(feed);
        inputs[name] = given.defined() ? std::move(given) : ToTensor(feed);
      } catch (const Error& error) {
        throw error.At(Format("input '{}'", name));
      }
    }
    {
      std::mutex& turn = Turn();
      const nb::gil_scoped_release release;
      const std::scoped_lock lock(turn);
      outputs = predictor_->Run(inputs);
      CopyWhatIsShared(outputs);
    }
    return ToArrays(outputs);
  }

  AnyList RunInOrder(const AnyList& values) {
    std::vector<Datum> inputs, outputs;
    for (const PortView& port : interface_->inputs) {
      try {
        inputs.push_back(ToDatum(values[inputs.size()], port.type));
      } catch (const Error& error) {
        throw error.At(Format("input '{}'", port.name));
      }
    }
    {
      std::mutex& turn = Turn();
      const nb::gil_scoped_release release;
      const std::scoped_lock lock(turn);
      outputs = predictor_->RunInOrder(inputs);
    }
    AnyList results;
    for (const Datum& output : outputs) results.append(FromDatum(output));
    return results;
  }

  std::vector<Fallback> Fallbacks() {
    std::mutex& turn = Turn();
    const nb::gil_scoped_release release;
    const std::scoped_lock lock(turn);
    return predictor_->program().fallbacks();
  }

 private:
  // The lock that the threads share. After a fork it may be held by a thread that is gone, and the
  // predictor be in mid-run: both are then abandoned for new ones. Call it with the GIL held.
  std::mutex& Turn() {
    if (std::exchange(fork_depth_, ForkDepth()) != ForkDepth() &&
        !std::unique_lock(*mutex_, std::try_to_lock)) {
      (void)std::exchange(mutex_, std::make_unique<std::mutex>()).release();
      (void)new auto(std::exchange(predictor_, predictor_->Clone()));
      program_ = nullptr;
    }
    return *mutex_;
  }

  // In the model's order. The items of a sequence come last.
  Arrays ToArrays(NamedTensors& outputs) {
    if (output_keys_.empty()) {
      std::vector<nb::object> keys;
      for (const std::string& name : output_names_) keys.push_back(nb::cast(name));
      output_keys_ = std::move(keys);
    }
    Arrays arrays;
    for (size_t index = 0; index < output_names_.size(); ++index) {
      if (const auto output = outputs.extract(output_names_[index]))
        arrays[output_keys_[index]] = ToResult(output.mapped());
    }
    for (const auto& [name, tensor] : outputs) arrays[nb::cast(name)] = ToResult(tensor);
    return arrays;
  }

  // The caller may write to an array, unless it has room to grow. A result can be a weight or
  // another result. ToResult copies the small ones.
  void CopyWhatIsShared(NamedTensors& outputs) {
    if (const Program* now = &predictor_->program(); std::exchange(program_, now) != now) {
      weights_.clear();
      for (const Value* weight : now->model().Constants())
        weights_.insert(weight->constant()->bytes());
      for (const Port& port : now->model().graph().input_ports())
        weights_.insert(port.default_value.bytes());
    }
    std::unordered_set<const std::byte*> seen;
    for (auto& [name, tensor] : outputs) {
      const GrowingTensor* growing = GrowingTensor::Of(tensor);
      if (MayBeFolded(tensor) || (growing && growing->has_room())) continue;
      if (weights_.contains(tensor.bytes()) || !seen.insert(tensor.bytes()).second)
        tensor = tensor.Copy();
    }
  }

  std::shared_ptr<Predictor> predictor_;
  std::shared_ptr<const Interface> interface_;
  // See tenon/_recipe.py.
  nb::object recipe_;
  std::vector<std::string> output_names_ = predictor_->GetOutputNames();
  // The same as Python's strings. The first run makes them, since it holds the GIL.
  std::vector<nb::object> output_keys_;
  std::unique_ptr<std::mutex> mutex_ = std::make_unique<std::mutex>();
  int fork_depth_ = ForkDepth();
  const Program* program_ = nullptr;
  std::unordered_set<const std::byte*> weights_;
};

// `config` is the recipe's own, so no other thread edits it.
std::shared_ptr<SharedPredictor> Create(const Config& config, const nb::object& recipe) {
  // The size, inode and time of each file that the job reads.
  std::map<std::string, std::tuple<int64_t, uint64_t, int64_t>> stamps;
  const auto note = [&](const std::string& path) {
    struct stat file = {};
    if (llvm::is_contained(config.pipeline().files, path) || stat(path.c_str(), &file) != 0) return;
    stamps.try_emplace(path, file.st_size, file.st_ino,
                       file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec);
  };
  std::shared_ptr<Predictor> predictor;
  {
    const nb::gil_scoped_release release;
    // ONNX Runtime reads these itself.
    for (const std::string& path : config.settings().op_libraries) note(path);
    JobFiles::WatchInputs(note, [&] { predictor = CreatePredictor(config); });
  }
  nb::dict files;
  for (const auto& [path, stamp] : stamps) files[nb::bytes(path.c_str())] = stamp;
  recipe.attr("remember")(files);
  return std::make_shared<SharedPredictor>(
      predictor, std::make_shared<const Interface>(predictor->program().model().graph()), recipe);
}

}  // namespace

void BindPredictor(nb::module_& module) {
  nb::class_<Fallback>(module, "Fallback", "A node that the target's own backend refused.")
      .def_ro("node", &Fallback::node)
      .def_ro("op", &Fallback::op)
      .def_ro("backend", &Fallback::backend)
      .def_ro("reason", &Fallback::reason)
      .def("__repr__", [](const Fallback& self) {
        return Format("{} '{}' runs on {}: {}", self.op, self.node, self.backend, self.reason);
      });
  nb::class_<SharedPredictor>(module, "Predictor",
                              "Runs one model. Threads that share one take turns.")
      .def("run", &SharedPredictor::Run, "inputs"_a,
           "Returns every output. Sizes may change from run to run.")
      .def("_run_in_order", &SharedPredictor::RunInOrder)
      .def("clone", &SharedPredictor::Clone, "For another thread. It shares the weights.")
      .def("__copy__", &SharedPredictor::Clone)
      .def("__deepcopy__", [](const SharedPredictor& self, nb::handle) { return self.Clone(); })
      .def("__reduce__",
           [](const SharedPredictor& self) { return AnyTuple(self.recipe().attr("reduce")()); })
      .def("get_input_names",
           [](const SharedPredictor& self) { return self.core().GetInputNames(); })
      .def("get_output_names",
           [](const SharedPredictor& self) { return self.core().GetOutputNames(); })
      .def_prop_ro("input_ports",
                   [](const SharedPredictor& self) { return self.interface()->inputs; })
      .def_prop_ro("output_ports",
                   [](const SharedPredictor& self) { return self.interface()->outputs; })
      .def("__repr__",
           [](const SharedPredictor& self) {
             return Format("<Predictor of {}>", self.interface()->signature);
           })
      .def_prop_ro("report", [](const SharedPredictor& self) { return self.core().report(); })
      .def_prop_ro("fallbacks", &SharedPredictor::Fallbacks);
  module.def("create_predictor", Create);
}

}  // namespace tenon::python
