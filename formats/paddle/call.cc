#include "formats/paddle/call.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include "formats/paddle/translator.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon::paddle {
namespace {

constinit const Names kNoNames;

Error Missing(std::string_view key) { return InvalidArgument("it lacks '{}'", key); }

template <typename T>
T Single(const std::vector<T>& numbers, std::string_view key, std::optional<T> fallback) {
  if (numbers.size() > 1) throw InvalidArgument("its '{}' should be one number", key);
  if (numbers.empty() && !fallback) throw Missing(key);
  return numbers.empty() ? *fallback : numbers[0];
}

int64_t CheckedCount(int64_t count, int64_t least, std::string_view key) {
  if (count < least || count > INT32_MAX)
    throw InvalidArgument("its '{}' cannot be {}", key, count);
  return count;
}

}  // namespace

std::vector<std::string_view> Words(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  for (const llvm::StringRef word : llvm::split(text, separator)) {
    if (!word.empty()) words.push_back(word);
  }
  return words;
}

Call::Call(Translator& translator, const Operation& operation, const Translation& translation)
    : translator_(translator),
      operation_(operation),
      translation_(translation),
      first_node_(emitter().graph().model().next_node_id()) {}

Emitter& Call::emitter() const { return translator_.emitter(); }

bool Call::is_pir() const { return translator_.program().is_pir; }

Call::Found Call::Find(std::string_view key) const {
  const std::vector<std::string_view> positions = Words(translation_.operands);
  for (const std::string_view name : Words(key, '|')) {
    for (const auto& [i, slot] : llvm::enumerate(operation_.inputs)) {
      const bool named =
          is_pir() ? i < positions.size() && positions[i] == name : slot.name == name;
      if (named && !slot.variables.empty()) return {.slot = &slot};
    }
    const auto found = operation_.settings.find(name);
    if (found == operation_.settings.end()) continue;
    const Setting& setting = found->second;
    if (!setting.ints.empty() || !setting.text.empty()) return {.setting = &setting};
  }
  return {};
}

bool Call::Has(std::string_view key) const {
  const Found found = Find(key);
  return found.slot || found.setting;
}

const Names& Call::Variables(std::string_view key) const {
  const Slot* slot = Find(key).slot;
  return slot ? slot->variables : kNoNames;
}

Exprs Call::All(std::string_view key) const {
  Exprs values;
  for (const std::string& name : Variables(key)) llvm::append_range(values, translator_.Read(name));
  return values;
}

Expr Call::Optional(std::string_view key) const {
  const Exprs values = All(key);
  if (values.size() > 1) throw InvalidArgument("its '{}' should be one tensor", key);
  return values.empty() ? Expr() : values[0];
}

Expr Call::In(std::string_view key) const {
  const Expr value = Optional(key);
  if (!value) throw Missing(key);
  return value;
}

Setting Call::Get(std::string_view key) const {
  if (const Setting* setting = Find(key).setting) return *setting;
  Setting setting;
  for (const Expr& value : All(key)) {
    const Tensor known = value.Known();
    if (!known.defined()) throw Unimplemented("its '{}' would have to be a constant", key);
    for (int64_t i = 0; i < known.size(); ++i) {
      IsFloat(known.dtype()) ? setting.AddReal(known.DoubleAt(i)) : setting.AddInt(known.IntAt(i));
    }
  }
  return setting;
}

int64_t Call::Int(std::string_view key, std::optional<int64_t> fallback) const {
  return Single(Get(key).ints, key, fallback);
}

double Call::Real(std::string_view key, std::optional<double> fallback) const {
  return Single(Get(key).reals, key, fallback);
}

std::string Call::Text(std::string_view key, std::string_view fallback) const {
  const std::string text = Get(key).text;
  return text.empty() ? std::string(fallback) : text;
}

DType Call::ElementType(std::string_view key, DType fallback) const {
  const std::string name = Text(key, "");
  const int64_t number = Int(key, -1);
  if (name.empty() ? number < 0 : name.starts_with("Undefined")) return fallback;
  const DType dtype =
      name.empty() ? DTypeOfNumber(number) : ParseDType(name).value_or(DType::kUnknown);
  if (!IsComputable(dtype)) throw Unimplemented("its element type '{}' is not supported", key);
  return dtype;
}

int64_t Call::Count(std::string_view key, std::optional<int64_t> fallback) const {
  return CheckedCount(Int(key, fallback), 1, key);
}

Ints Call::Counts(std::string_view key, size_t length, int64_t fallback) const {
  Ints counts = Get(key).ints;
  if (counts.size() <= 1) counts = Ints(length, counts.empty() ? fallback : counts[0]);
  if (counts.size() != length) {
    throw InvalidArgument("its '{}' is {}, but should be {} numbers", key, ToString(counts),
                          length);
  }
  for (const int64_t count : counts) CheckedCount(count, fallback == 0 ? 0 : 1, key);
  return counts;
}

bool Call::ChannelsLast() const { return Text("data_layout|data_format", "NCHW").ends_with('C'); }

Expr Call::List(std::string_view key) const {
  if (const Setting* setting = Find(key).setting) return emitter().IntList(setting->ints);
  const Exprs parts = All(key);
  return emitter().List({parts.begin(), parts.end()});
}

Expr Call::Scalar(std::string_view key, DType dtype, std::optional<double> fallback) const {
  if (const Expr value = Optional(key)) return value.AsScalar().Cast(dtype);
  if (!IsInteger(dtype) || !Has(key)) return emitter().Scalar(dtype, Real(key, fallback));
  return emitter().Constant(Tensor::FromInts(dtype, {}, {Int(key)}));
}

const Names& Call::Results(size_t index) const {
  const std::vector<Slot>& slots = operation_.outputs;
  if (is_pir()) return index < slots.size() ? slots[index].variables : kNoNames;
  const std::vector<std::string_view> keys = Words(translation_.results);
  if (index >= keys.size()) return kNoNames;
  for (const std::string_view name : Words(keys[index], '|')) {
    for (const Slot& slot : slots) {
      if (slot.name == name) return slot.variables;
    }
  }
  return kNoNames;
}

bool Call::Wants(size_t index) const {
  return llvm::any_of(Results(index),
                      [&](const std::string& name) { return translator_.ReadCount(name) > 0; });
}

void Call::Set(size_t index, const Exprs& values) {
  const Names& names = Results(index);
  if (names.empty()) return;
  if (is_pir() && translator_.Declared(names[0]).kind == Type::Kind::kUnknown) {
    return translator_.Write(names[0], values);
  }
  if (names.size() != values.size()) {
    throw InvalidArgument("it has {} results, but should have {}", names.size(), values.size());
  }
  for (const auto& [name, result] : llvm::zip(names, values)) {
    Expr value = translator_.WithDeclaredRank(name, result);
    const Node* producer = value.value()->producer();
    if (!value.value()->constant() && value.value()->type().IsTensor()) {
      // So that every variable can be found by its name.
      if (!producer || producer->id() < first_node_) value = value.Apply("Identity");
      GraphBuilder::NameValue(*value.value(), name);
    }
    translator_.InheritSequences(operation_, value);
    translator_.Write(name, {value});
  }
}

Expr Call::SetList(const Exprs& values) {
  Set(0, values);
  return {};
}

Expr WithChannelsFirst(const Expr& x, bool channels_last, const std::function<Expr(Expr)>& layer) {
  return channels_last ? layer(x.MoveAxis(-1, 1)).MoveAxis(1, -1) : layer(x);
}

}  // namespace tenon::paddle
