// Writing passes and operators. These are the classes that the built-in passes use.
//
//   config.Extend([](tenon::Registry& registry) { registry.AddPass(MyPass()); });
//   config.pass_builder()->AppendPass("my_pass");
#pragma once

#include "analysis/job.h"
#include "eval/evaluator.h"
#include "facts/cost.h"
#include "facts/ranges.h"
#include "ir/printer.h"
#include "ir/walk.h"
#include "ops/expr.h"
#include "ops/interfaces.h"
#include "ops/type_context.h"
#include "pass_manager/pass.h"
#include "rewrite/conditions.h"
#include "rewrite/rule.h"
#include "support/error.h"
#include "tenon/plugin.h"
