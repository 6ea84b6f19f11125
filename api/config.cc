#include "api/config.h"

#include <utility>

namespace tenon {

void Config::SetModel(std::string path) {
  model_path_ = std::move(path);
  model_bytes_.reset();
  weight_bytes_.reset();
}

void Config::SetModelBuffer(std::string bytes) {
  model_path_.clear();
  model_bytes_ = std::make_shared<const std::string>(std::move(bytes));
  weight_bytes_.reset();
}

void Config::SetModelBuffer(std::string program, std::string parameters) {
  SetModelBuffer(std::move(program));
  weight_bytes_ = std::make_shared<const std::string>(std::move(parameters));
}

void Config::SetTarget(const std::string& target) { pipeline_.SetTarget(target); }

}  // namespace tenon
