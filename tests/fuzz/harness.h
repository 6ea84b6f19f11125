// What the fuzz targets share. An input must end in a result, or in an Error other than (Fatal).
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "api/config.h"
#include "ir/model.h"
#include "ops/op_registry.h"

namespace tenon::fuzz {

// Each target defines this.
void Consume(std::string_view input);

std::shared_ptr<const OpRegistry> Ops();
Logger Silent();

// A model's graph and its weights, which seeds.py joins into one input.
std::pair<std::string_view, std::string_view> SplitWeights(std::string_view input);

// Verifies, prints and exports an imported model.
void Exercise(const Model& model);

// A silent job on a small model with operators of many kinds.
Config SmallJob();

// Bytes under a path, for readers that take one.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes);
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  std::string path() const;

 private:
  int descriptor_;
};

}  // namespace tenon::fuzz
