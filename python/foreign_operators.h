// Operators that a model did not come with. Its own registry is fixed when it is read, so these
// definitions last as long as the process. Call these functions with the GIL held.
#pragma once

#include <memory>
#include <string>

#include "ir/model.h"
#include "ops/op_def.h"

namespace tenon::python {

// Any operator of the standard, or of the model. One of another domain that is unknown is opaque.
const OpDef& FindOperator(const Model& model, const std::string& id);

// Throws InvalidArgument if the model imports another version.
void ImportDomain(Model& model, const std::string& domain, int64_t version);

// Lets `model` hold copies of `other`'s nodes, after `other` has gone.
void AdoptOperators(Model& model, const Model& other);

// A copy with the calls of its own functions expanded, since no other model could define those.
std::unique_ptr<Model> WithoutFunctions(const Model& model);

}  // namespace tenon::python
