// What a translation sees of one operation, whichever format it came in.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/paddle/program.h"
#include "ops/expr.h"

namespace tenon::paddle {

class Call;
class Translator;

inline constexpr int64_t kToTheEnd = INT64_MAX;

// How one operator is translated. Each text is a list of words.
struct Translation {
  // Its names in a ProgramDesc, and in PIR.
  std::string_view legacy_names;
  std::string_view pir_names;
  // What to call PIR's operands, in their order.
  std::string_view operands;
  // Returns the first result, unless it has set that itself.
  std::function<Expr(Call&)> translate;
  // The results' slots in a ProgramDesc, in PIR's order.
  std::string_view results = "Out|Output|Y|Result";
};

// A `key` is one or more names, as in "ShapeTensor|Shape|shape". It finds the first that the
// operation has, be that an operand or an attribute. What has no fallback is required.
class Call {
 public:
  Call(Translator& translator, const Operation& operation, const Translation& translation);

  const Operation& operation() const { return operation_; }
  const std::string& type() const { return operation_.type; }
  Translator& translator() const { return translator_; }
  Emitter& emitter() const;
  bool is_pir() const;

  Expr In(std::string_view key) const;
  // None if it is left out.
  Expr Optional(std::string_view key) const;
  Exprs All(std::string_view key) const;
  const Names& Variables(std::string_view key) const;
  bool Has(std::string_view key) const;

  // These must be the same on every run.
  Setting Get(std::string_view key) const;
  int64_t Int(std::string_view key, std::optional<int64_t> fallback = {}) const;
  double Real(std::string_view key, std::optional<double> fallback = {}) const;
  bool Flag(std::string_view key, bool fallback = false) const { return Int(key, fallback) != 0; }
  std::string Text(std::string_view key, std::string_view fallback) const;
  DType ElementType(std::string_view key, DType fallback) const;
  // A count, which is positive and fits 31 bits.
  int64_t Count(std::string_view key, std::optional<int64_t> fallback = {}) const;
  // `length` counts, or pads if `fallback` is 0. A single one stands for all.
  Ints Counts(std::string_view key, size_t length, int64_t fallback) const;
  bool ChannelsLast() const;

  // These may be computed at run time: an int64 list, which is empty by default, and a scalar.
  Expr List(std::string_view key) const;
  Expr Scalar(std::string_view key, DType dtype, std::optional<double> fallback = {}) const;

  // The variables of a result, by its place in Translation::results.
  const Names& Results(size_t index = 0) const;
  // Whether anything reads that result.
  bool Wants(size_t index) const;
  void Set(size_t index, const Exprs& values);
  // Sets the first result, and returns none.
  Expr SetList(const Exprs& values);

 private:
  struct Found {
    const Slot* slot = nullptr;
    const Setting* setting = nullptr;
  };
  Found Find(std::string_view key) const;

  Translator& translator_;
  const Operation& operation_;
  const Translation& translation_;
  // Nodes of this id or a larger one were made for this operation.
  uint64_t first_node_;
};

std::vector<std::string_view> Words(std::string_view text, char separator = ' ');

// Runs `layer`, which wants channels on axis 1, on `x`, which may have them last.
Expr WithChannelsFirst(const Expr& x, bool channels_last, const std::function<Expr(Expr)>& layer);

}  // namespace tenon::paddle
