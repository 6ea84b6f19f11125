// The JSON format of Paddle 3. Its numbered values become variables named after their operators.
#include <limits>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "formats/paddle/program.h"
#include "support/make_error.h"

namespace tenon::paddle {
namespace {

using Json = nlohmann::json;

const std::string& Text(const Json& json) { return json.get_ref<const std::string&>(); }

// The library would convert any real number, however large.
int64_t Integer(const Json& json) {
  if (!json.is_number_integer()) throw InvalidArgument("a size or an id is not a whole number");
  return json.get<int64_t>();
}

const Json::array_t& Items(const Json& json) { return json.get_ref<const Json::array_t&>(); }

const Json::array_t& Items(const Json& object, const char* key) {
  static const Json::array_t kNone;
  return object.contains(key) ? Items(object.at(key)) : kNone;
}

DType ElementType(const Json& type) {
  static const std::map<std::string, DType> kTypes = {
      {"0.t_bool", DType::kBool},   {"0.t_i8", DType::kInt8},       {"0.t_ui8", DType::kUInt8},
      {"0.t_i16", DType::kInt16},   {"0.t_i32", DType::kInt32},     {"0.t_i64", DType::kInt64},
      {"0.t_f16", DType::kFloat16}, {"0.t_bf16", DType::kBFloat16}, {"0.t_f32", DType::kFloat32},
      {"0.t_f64", DType::kFloat64},
  };
  const auto found = kTypes.find(Text(type.at("#")));
  return found == kTypes.end() ? DType::kUnknown : found->second;
}

Variable VariableOf(const Json& type) {
  const std::string& tag = Text(type.at("#"));
  if (tag == "1.t_dense_tensor_array") {
    return {Type::OfSequence(ElementType(type.at("D").at(0)), std::nullopt)};
  }
  if (tag != "0.t_dtensor") return {};
  const Json& parts = type.at("D");
  Ints sizes;
  for (const Json& size : Items(parts.at(1))) sizes.push_back(Integer(size));
  return {DeclaredType(ElementType(parts.at(0)), sizes), !parts.at(3).empty()};
}

// `json` is a bare value, a list, or an object that tags either.
void Fill(const Json& json, Setting& setting, int depth = 0) {
  constexpr int kDeepest = 6;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (depth > kDeepest) throw InvalidArgument("an attribute is nested too deeply");
  if (json.contains("VD")) {
    const std::string& word = Text(json.at("VD"));
    setting.AddReal(word == "INF"    ? kInfinity
                    : word == "-INF" ? -kInfinity
                                     : std::numeric_limits<double>::quiet_NaN());
  } else if (json.contains("D")) {
    Fill(json.at("D"), setting, depth + 1);
  } else if (json.is_array()) {
    for (const Json& item : json) Fill(item, setting, depth + 1);
  } else if (json.is_string()) {
    setting.text = Text(json);
  } else if (json.is_boolean()) {
    setting.AddInt(json.get<bool>());
  } else if (json.is_number_integer()) {
    setting.AddInt(json.get<int64_t>());
  } else if (json.is_number()) {
    setting.AddReal(json.get<double>());
  }
}

// Operators of the main dialect go by their bare names.
std::string OperatorName(const std::string& tag) {
  if (tag.starts_with("0.")) return "builtin" + tag.substr(1);
  if (tag.starts_with("2.")) return "cf" + tag.substr(1);
  if (tag.starts_with("3.")) return "custom_op" + tag.substr(1);
  return tag.starts_with("1.") ? tag.substr(2) : tag;
}

class Reader {
 public:
  Program Read(const Json& root) && {
    program_.is_pir = true;
    ReadRegion(root.at("program").at("regions").at(0), 0);
    for (auto& [column, fetch] : fetches_) {
      program_.outputs.push_back(std::move(fetch.first));
      program_.blocks[0].yields.push_back(std::move(fetch.second));
    }
    return std::move(program_);
  }

 private:
  size_t ReadRegion(const Json& region, int depth) {
    if (depth > kMaxNesting) {
      throw ResourceExhausted("its blocks are nested more than {} deep", kMaxNesting);
    }
    const size_t index = program_.blocks.size();
    program_.blocks.emplace_back();
    if (Items(region, "blocks").empty()) return index;
    const Json& source = region.at("blocks").at(0);
    Block block;
    for (const Json& argument : Items(source, "args")) {
      const int64_t id = Integer(argument.at("#"));
      block.arguments.push_back(Define(id, Format("argument{}", id), argument.at("TT"), block));
    }
    for (const Json& op : Items(source, "ops")) {
      if (Text(op.at("#")) == "p") {
        ReadWeight(op, block);
      } else {
        ReadOperation(op, depth, block);
      }
    }
    program_.blocks[index] = std::move(block);
    return index;
  }

  std::string Define(int64_t id, std::string name, const Json& type, Block& block) {
    while (!program_.variables.emplace(name, VariableOf(type)).second) name += Format("_{}", id);
    if (!names_.emplace(id, name).second) throw InvalidArgument("value {} is defined twice", id);
    block.locals.insert(name);
    return name;
  }

  // The names of inputs and weights mean something outside the program, so they cannot be changed.
  std::string DefineExactly(const Json& result, const std::string& name, Block& block) {
    if (program_.variables.contains(name)) throw InvalidArgument("two values are named '{}'", name);
    return Define(Integer(result.at("%")), name, result.at("TT"), block);
  }

  void ReadWeight(const Json& op, Block& block) {
    const std::string& name = Text(op.at("A").at(3));
    // Paddle marks by its name what it may not have saved: a recurrent layer's dropout state.
    if (name.find("__non_persistable") != std::string::npos) {
      unsaved_.insert(Integer(op.at("O").at("%")));
    } else if (program_.weights.contains(name)) {
      names_.emplace(Integer(op.at("O").at("%")), name);
    } else {
      program_.weights.insert(DefineExactly(op.at("O"), name, block));
    }
  }

  Names Operand(const Json& operand) const {
    const int64_t id = Integer(operand.at("%"));
    if (id == 0 || unsaved_.contains(id)) return {};
    const auto found = names_.find(id);
    if (found == names_.end()) throw InvalidArgument("value {} is read before it is defined", id);
    return {found->second};
  }

  void ReadOperation(const Json& op, int depth, Block& block) {
    Operation operation;
    operation.type = OperatorName(Text(op.at("#")));
    for (const Json& attribute : Items(op, "A")) {
      Fill(attribute.at("AT"), operation.settings[Text(attribute.at("N"))]);
    }
    for (const Json& operand : Items(op, "I")) operation.inputs.push_back({"", Operand(operand)});
    if (operation.type == "cf.yield") {
      for (const Slot& slot : operation.inputs) {
        block.yields.insert(block.yields.end(), slot.variables.begin(), slot.variables.end());
      }
    } else if (depth == 0 && (operation.type == "data" || operation.type == "feed")) {
      program_.inputs.push_back(
          DefineExactly(op.at("O").at(0), operation.settings["name"].text, block));
    } else {
      for (const Json& region : Items(op, "regions")) {
        operation.blocks.push_back(ReadRegion(region, depth + 1));
      }
      if (depth == 0 && operation.type == "fetch") return ReadFetch(op, operation);
      ReadResults(op, operation, block);
      block.operations.push_back(std::move(operation));
    }
  }

  void ReadFetch(const Json& op, Operation& fetch) {
    const Ints& column = fetch.settings["col"].ints;
    if (fetch.inputs.size() != 1 || fetch.inputs[0].variables.empty() || column.size() != 1 ||
        fetches_.contains(column[0])) {
      throw InvalidArgument("each fetch must have one operand and a column of its own");
    }
    const std::string& variable = fetch.inputs[0].variables[0];
    fetches_[column[0]] = {fetch.settings["name"].text, variable};
    for (const Json& result : Items(op, "O")) names_.emplace(Integer(result.at("%")), variable);
  }

  // An operator whose name ends in "_" works in place: its result is its operand's variable.
  void ReadResults(const Json& op, Operation& operation, Block& block) {
    Names overwritten;
    if (operation.type.ends_with('_')) {
      operation.type.pop_back();
      const size_t operand = operation.type == "assign_out" ? 1 : 0;
      const bool keeps_operand = operation.type == "batch_norm" || operation.type == "share_data";
      if (!keeps_operand && operand < operation.inputs.size()) {
        overwritten = operation.inputs[operand].variables;
      }
    }
    for (const Json& result : Items(op, "O")) {
      const int64_t id = Integer(result.at("%"));
      Names& variables = operation.outputs.emplace_back().variables;
      if (!overwritten.empty()) {
        names_.emplace(id, overwritten[0]);
        variables = std::exchange(overwritten, {});
      } else if (id != 0) {
        variables = {Define(id, Format("{}.{}", operation.type, id), result.at("TT"), block)};
      }
    }
  }

  Program program_;
  std::unordered_map<int64_t, std::string> names_;
  std::unordered_set<int64_t> unsaved_;
  // By column: the output's name, and its variable.
  std::map<int64_t, std::pair<std::string, std::string>> fetches_;
};

}  // namespace

Program ReadPir(std::string_view text) {
  try {
    const Json root = Json::parse(text);
    if (!root.contains("base_code") || Text(root.at("base_code").at("magic")) != "pir") {
      throw InvalidArgument("it is JSON, but not a Paddle program");
    }
    return Reader().Read(root);
  } catch (const Json::parse_error& error) {
    throw InvalidArgument("it is cut short, or is not JSON at byte {}", error.byte);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw InvalidArgument("it is not a well-formed Paddle program:{}",
                          reason.substr(reason.find(']') + 1));
  }
}

}  // namespace tenon::paddle
