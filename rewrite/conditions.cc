#include "rewrite/conditions.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <cstring>
#include <utility>

#include "support/make_error.h"

namespace tenon {
namespace {

Verdict NotConstant(const Match& m, Var var, const Value& value) {
  return Verdict::No(Format("{} is {}", m.Name(var), Describe(value)));
}

struct DemandingCondition {
  Verdict operator()(const Match& m) const { return holds(m); }

  std::vector<Demand> demands;
  Condition holds;
};

}  // namespace

Condition Demanding(std::vector<Demand> demands, Condition condition) {
  return DemandingCondition{std::move(demands), std::move(condition)};
}

std::vector<Demand> DemandsOf(const Condition& condition) {
  const auto* demanding = condition.target<DemandingCondition>();
  return demanding ? demanding->demands : std::vector<Demand>();
}

Condition ForEachBound(std::vector<Var> vars,
                       std::function<Verdict(const Match&, Var, const Value&)> check) {
  return [vars = std::move(vars), check = std::move(check)](const Match& m) -> Verdict {
    for (const Var var : vars) {
      for (const Value* value : m.ValuesOf(var)) {
        if (Verdict verdict = check(m, var, *value); !verdict) return verdict;
      }
    }
    return true;
  };
}

Verdict WrongType(const Match& m, Var var, const Value& value, const std::string& expected) {
  return Verdict::No(Format("{} ('{}') is {}{}{}", m.Name(var), value.name(),
                            ToString(value.type()), expected.empty() ? "" : ", not ", expected));
}

Condition IsConstant(std::vector<Var> vars) {
  std::vector<Demand> demands;
  for (const Var var : vars) demands.push_back({.var = var, .is_constant = true});
  const auto check = [](const Match& m, Var var, const Value& value) {
    return value.constant() ? Verdict(true) : NotConstant(m, var, value);
  };
  return Demanding(std::move(demands), ForEachBound(std::move(vars), check));
}

Condition IsSplatOf(Var var, double number, double tolerance) {
  const auto check = [=](const Match& m, Var, const Value& value) -> Verdict {
    if (!value.constant()) return NotConstant(m, var, value);
    if (const std::optional<double> splat = SplatValue(&value)) {
      const double stored =
          IsFloat(value.dtype()) ? Tensor::Scalar(value.dtype(), number).DoubleAt(0) : number;
      if (*splat == stored || std::abs(*splat - number) <= tolerance * std::abs(number))
        return true;
    }
    return Verdict::No(
        Format("{} is {}, not {:.6g}", m.Name(var), ToString(*value.constant()), number));
  };
  return Demanding({{.var = var, .is_splat = true, .number = number}}, ForEachBound({var}, check));
}

Condition AttrIs(Var node, std::string attribute, Attribute expected) {
  Demand demand = {node};
  demand.attributes.Set(attribute, expected);
  const auto check = [attribute = std::move(attribute), expected = std::move(expected)](
                         const Match&, Var, const Value& value) -> Verdict {
    TENON_CHECK(value.producer());
    const Attribute* actual = value.producer()->FindAttr(attribute);
    if (actual && *actual == expected) return true;
    return Verdict::No(Format("{} of {} is {}, not {}", attribute, Describe(*value.producer()),
                              actual ? ToString(*actual) : "unset", ToString(expected)));
  };
  return Demanding({demand}, ForEachBound({node}, check));
}

Condition HasRank(Var var, int64_t rank) {
  const auto check = [=](const Match& m, Var, const Value& value) -> Verdict {
    if (value.rank() == rank) return true;
    return WrongType(m, var, value, Format("of rank {}", rank));
  };
  return Demanding({{.var = var, .rank = rank}}, ForEachBound({var}, check));
}

Condition HasFloatType(Var var) {
  return ForEachBound({var}, [](const Match& m, Var bound, const Value& value) {
    return IsFloat(value.dtype()) ? Verdict(true) : WrongType(m, bound, value);
  });
}

Condition HasSameShape(Var a, Var b) {
  const auto check = [=](const Match& m, Var, const Value& value) -> Verdict {
    for (const Value* other : m.ValuesOf(b)) {
      if (&value == other || SameShape(value.type(), other->type())) continue;
      return Verdict::No(
          Format("{}, but {}", WrongType(m, a, value).reason(), WrongType(m, b, *other).reason()));
    }
    return true;
  };
  return Demanding({{.var = a, .same_shape = b}}, ForEachBound({a}, check));
}

Condition OnlyFirstResultUsed(Var node) {
  return ForEachBound({node}, [](const Match&, Var, const Value& value) -> Verdict {
    TENON_CHECK(value.producer());
    for (const Value* result : value.producer()->outputs()) {
      if (result->index() > 0 && result->use_count() > 0)
        return Verdict::No(Format("{}, is read", Describe(*result)));
    }
    return true;
  });
}

Condition TargetHas(std::string op, Var like) {
  return ForEachBound({like}, [op = std::move(op)](const Match& m, Var, const Value& value) {
    return m.CanWrite(op, value.dtype());
  });
}

Condition AllOf(std::vector<Condition> conditions) {
  std::vector<Demand> demands;
  for (const Condition& condition : conditions) llvm::append_range(demands, DemandsOf(condition));
  return Demanding(std::move(demands), [all = std::move(conditions)](const Match& m) -> Verdict {
    for (const Condition& condition : all) {
      if (Verdict verdict = condition(m); !verdict) return verdict;
    }
    return true;
  });
}

std::optional<double> SplatValue(const Value* value) {
  const Tensor* tensor = value ? value->constant() : nullptr;
  if (!tensor || tensor->size() == 0 || !IsComputable(tensor->dtype())) return std::nullopt;
  // Every element equals the next.
  const size_t width = ByteWidth(tensor->dtype());
  if (std::memcmp(tensor->bytes(), tensor->bytes() + width, tensor->byte_size() - width) != 0)
    return std::nullopt;
  return tensor->DoubleAt(0);
}

std::optional<Dims> KnownElements(const Value* value) {
  return value ? value->type().elements : std::nullopt;
}

bool AllAre(const Node& node, const char* attribute, int64_t number) {
  const Ints values = node.IntsOr(attribute, {});
  return values == Ints(values.size(), number);
}

bool BroadcastsInto(const Type& operand, const Type& x) {
  if (operand.rank() == 0) return true;
  if (!operand.HasRank() || operand.rank() > x.rank()) return false;
  for (int64_t axis = -operand.rank(); axis < 0; ++axis) {
    const Dim size = operand.dim(axis);
    // Against a size that is not 1, the operand's can only be 1 or the same.
    if (size != 1 && size != x.dim(axis) && (size.IsNumber() || x.dim(axis).LowerBound() < 2))
      return false;
  }
  return true;
}

}  // namespace tenon
