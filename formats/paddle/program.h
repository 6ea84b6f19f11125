// A Paddle program, as both of its file formats are read. It is not SSA: a read sees the latest
// write of that name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/type.h"

namespace tenon::paddle {

inline constexpr int kMaxNesting = 16;

// An operator's attribute. Its stored type varies between versions, so numbers are kept both ways,
// and one number is a list of one.
struct Setting {
  Ints ints;
  std::vector<double> reals;
  std::string text;

  void AddInt(int64_t number);
  void AddReal(double number);
};

using Names = std::vector<std::string>;

struct Slot {
  // Empty in PIR, whose slots are known by position.
  std::string name;
  // In PIR at most one, which may hold a list of tensors.
  Names variables;
};

struct Operation {
  std::string type;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::map<std::string, Setting, std::less<>> settings;
  // Indices into Program::blocks.
  std::vector<size_t> blocks;

  // Operators have no names in Paddle, so one goes by that of its main result.
  std::string Name() const;
};

struct Block {
  Names arguments;
  std::vector<Operation> operations;
  Names yields;
  // Writes to these are not seen outside the block.
  std::set<std::string> locals;
};

struct Variable {
  // With "?" for -1. An array of tensors is a sequence.
  Type type;
  // Whether it is a batch of sequences whose offsets are given at run time.
  bool has_lod = false;
};

struct Program {
  bool is_pir = false;
  // The first is the main one. Every other is nested in exactly one operation.
  std::vector<Block> blocks;
  std::map<std::string, Variable> variables;
  // In the order of a combined parameter file.
  std::set<std::string> weights;
  Names inputs;
  // The main block yields their values.
  Names outputs;
};

// These throw InvalidArgument for bytes that are no program.
Program ReadProgramDesc(std::string_view bytes);
Program ReadPir(std::string_view text);

// The type that a serialised TensorDesc states.
Type ReadTensorDesc(std::string_view bytes);

// The type with this number in Paddle's VarType; kUnknown if tenon has none.
DType DTypeOfNumber(int64_t number);

// A tensor of these sizes, of which any negative one is unknown.
Type DeclaredType(DType dtype, const Ints& sizes);

// For messages: "conv2d 'conv2d_0.tmp_0'".
std::string Describe(const Operation& operation);

}  // namespace tenon::paddle
