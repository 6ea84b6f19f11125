#include "ir/model.h"

#include <utility>

#include "ir/mutation.h"

namespace tenon {

Model::Model(std::shared_ptr<const OpRegistry> ops) : ops_(std::move(ops)) {
  graph_ = Mutation::NewGraph(*this, "");
}

Model::~Model() = default;

Values Model::Constants() const {
  Values used;
  for (const std::unique_ptr<Value>& constant : constants_) {
    if (constant->use_count() > 0) used.push_back(constant.get());
  }
  return used;
}

std::unique_ptr<Model> Model::Clone() const { return Mutation::Clone(*this); }

}  // namespace tenon
