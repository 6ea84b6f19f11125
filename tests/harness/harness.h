// What every test includes.
#pragma once

#include <doctest/doctest.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "eval/evaluator.h"
#include "ir/model.h"
#include "ops/op_registry.h"

namespace tenon::testing {

const std::shared_ptr<const OpRegistry>& Ops();
const std::shared_ptr<const Evaluator>& Reference();

Tensor F32(Ints shape, const std::vector<double>& values);
Tensor I64(Ints shape, const Ints& values);
// Uniform in [low, high), and the same for the same seed.
Tensor Random(DType dtype, Ints shape, uint64_t seed, double low = -1, double high = 1);

// Empty if the types and shapes are equal and every element is within `atol + rtol * |expected|`;
// else what differs. Use it as `CHECK(Mismatch(actual, expected) == "")`.
std::string Mismatch(const Datum& actual, const Datum& expected, double atol = 1e-5,
                     double rtol = 1e-4);

// The `what()` of the Error that `action` throws, or "no error".
std::string ErrorOf(const std::function<void()>& action);

// Verifies what it returns. Text that starts with the graph's name gets a header with `opset`.
std::unique_ptr<Model> Parse(std::string_view text, int64_t opset = 21);

// A folder that lasts as long as the object.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const;
  // The names in it, sorted.
  std::vector<std::string> List() const;

 private:
  std::string path_;
};

}  // namespace tenon::testing

// Checks that `expression` throws an Error whose message contains `text`.
#define CHECK_ERROR(expression, text)                                                      \
  CHECK(doctest::String(::tenon::testing::ErrorOf([&] { (void)(expression); }).c_str()) == \
        doctest::Contains(text))
