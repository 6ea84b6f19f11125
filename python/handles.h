// Python may keep an object for longer than the graph lives, so it holds checked handles.
#pragma once

#include "python/arrays.h"
#include "support/make_error.h"

namespace tenon::python {

// How long the handles into one model are good for.
struct Scope {
  // It does not own the model of a running pass, which is open until the pass returns.
  std::shared_ptr<const Model> model;
  bool open = true;
  // The inputs that have been removed, each with the count at that time, since a later value may
  // have the same address.
  std::map<const void*, uint64_t> destroyed = {};
  uint64_t destructions = 0;
};

template <typename T>
class Handle {
 public:
  Handle(std::shared_ptr<const Scope> scope, T& target)
      : scope_(std::move(scope)), target_(&target), born_(scope_->destructions) {}

  T& operator*() const {
    if (!scope_->open)
      throw PreconditionNotMet("a graph's parts cannot be used after their pass has returned");
    if (const auto gone = scope_->destroyed.find(target_);
        gone != scope_->destroyed.end() && gone->second > born_)
      throw PreconditionNotMet("this input has been removed");
    return *target_;
  }
  T* operator->() const { return &**this; }
  bool operator==(const Handle& other) const {
    return scope_ == other.scope_ && target_ == other.target_;
  }
  size_t Hash() const { return std::hash<T*>()(target_); }
  const std::shared_ptr<const Scope>& scope() const { return scope_; }

  // Another part of the same model.
  template <typename U>
  Handle<U> To(U& other) const {
    return {scope_, other};
  }
  template <typename U>
  std::optional<Handle<U>> ToOptional(U* other) const {
    return other ? std::optional(To(*other)) : std::nullopt;
  }
  template <typename U>
  std::vector<Handle<U>> ToAll(const std::vector<U*>& others) const {
    std::vector<Handle<U>> handles;
    for (U* other : others) handles.push_back(To(*other));
    return handles;
  }

  // What `make` returns. If that is long it is kept until the model changes, so that a loop over
  // `graph.nodes[i]` takes linear time.
  template <typename Make>
  nb::object Remembered(std::string_view name, Make make) const {
    constexpr size_t kLong = 16;
    (void)**this;
    if (std::exchange(revision_, scope_->model->revision()) != scope_->model->revision())
      views_.clear();
    if (const auto kept = views_.find(name); kept != views_.end()) return kept->second;
    nb::object view = make();
    if (nb::len(view) > kLong) views_[name] = view;
    return view;
  }

 private:
  std::shared_ptr<const Scope> scope_;
  T* target_;
  uint64_t born_;
  mutable std::map<std::string_view, nb::object> views_;
  mutable uint64_t revision_ = 0;
};

using GraphHandle = Handle<Graph>;
using NodeHandle = Handle<Node>;
using ValueHandle = Handle<Value>;

inline bool IsErased(const Value& value) {
  if (!value.graph()) return !value.constant();
  return value.producer() ? value.producer()->erased() : value.graph()->returns().erased();
}

inline std::string Show(const Node& node) { return Describe(node); }
inline std::string Show(const Value& value) {
  if (IsErased(value)) return Format("'{}', which has been erased", value.name());
  return Format("{}: {}", Describe(value), ToString(value.type()));
}

inline GraphHandle GraphOf(std::shared_ptr<const Model> model) {
  Graph& graph = model->graph();
  return {std::make_shared<const Scope>(std::move(model)), graph};
}

}  // namespace tenon::python
