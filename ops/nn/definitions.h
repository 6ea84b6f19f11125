// The groups of definitions in this package, and the checks that their type rules share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "ops/op_registry.h"
#include "ops/type_context.h"

namespace tenon::nn {

void AddAttentionOps(OpRegistry& ops);
void AddConvOps(OpRegistry& ops);
void AddNormOps(OpRegistry& ops);
void AddPoolOps(OpRegistry& ops);
void AddRecurrentOps(OpRegistry& ops);
void AddSamplingOps(OpRegistry& ops);

// Counts and distances in attributes stay below this, so that the product of two cannot overflow.
inline constexpr int64_t kMaxAttribute = (int64_t{1} << 31) - 1;

// Each function below throws InvalidArgument if its check provably fails, and takes an operand that
// is left out, or whose rank is unknown, to pass. `what` names the operand in the message.

// The float type that the operands share.
DType FloatDType(const TypeContext& context, std::initializer_list<size_t> inputs);

// Checks an operand's shape against `expected`, and returns the better known of each size.
Dims MatchShape(const TypeContext& context, size_t input, const char* what, Dims expected);

// Checks that an operand broadcasts to `shape` without enlarging it.
void CheckBroadcastsTo(const Dims& operand, const char* what, const Dims& shape);

// Checks that no size is negative.
void CheckSizes(const Dims& sizes, const char* what);

// Checks that an operand holds one element.
void CheckScalar(const TypeContext& context, size_t input, const char* what);

// Checks an operand's element type.
void CheckDType(const TypeContext& context, size_t input, const char* what,
                std::initializer_list<DType> allowed);

// The rank of the first of the operands that has one, which is at least `least`; else -1.
int64_t KnownRank(const TypeContext& context, std::initializer_list<size_t> inputs, int64_t least);

// `total / parts`, which must be whole.
Dim Divided(const Dim& total, const char* what, const Dim& parts);

// An integer attribute, which must be in [least, most].
int64_t BoundedInt(const Node& node, const char* name, int64_t least, int64_t most = kMaxAttribute);

// The position of a string attribute's value among `choices`.
size_t Choice(const Node& node, const char* name, std::initializer_list<std::string_view> choices);

// [batch, channels, spatial...].
Dims ImageShape(const Dim& batch, const Dim& channels, const Dims& spatial);

// For decompositions. The first two throw Unimplemented if the value's type does not tell.
int64_t RankToDecompose(const Value& value);
DType KnownDType(const Value& value);
Values DecomposeAttention(GraphBuilder& builder, const Node& node);
Values DecomposeRotaryEmbedding(GraphBuilder& builder, const Node& node);

}  // namespace tenon::nn
