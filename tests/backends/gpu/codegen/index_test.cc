#include "backends/gpu/codegen/index.h"

#include <cctype>
#include <random>

#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

using gpu::Index;

// Works out an index's text as a kernel would: in unsigned arithmetic, with variables a, b and c.
class Machine {
 public:
  Machine(std::string text, const Ints& variables) : text_(std::move(text)), variables_(variables) {
    std::erase(text_, ' ');
  }

  uint32_t Sum() {
    uint32_t value = text_[next_] == '-' ? 0 : Product();
    while (text_[next_] == '+' || text_[next_] == '-')
      value += text_[next_++] == '+' ? Product() : -Product();
    return value;
  }

 private:
  uint32_t Product() {
    uint32_t value = Operand();
    while (text_[next_] == '*' || text_[next_] == '/' || text_[next_] == '%') {
      const char op = text_[next_++];
      const uint32_t right = Operand();
      value = op == '*' ? value * right : op == '/' ? value / right : value % right;
    }
    return value;
  }

  uint32_t Operand() {
    const char first = text_[next_++];
    if (std::isalpha(first)) return variables_[first - 'a'];
    uint32_t value = first == '(' ? Sum() : first - '0';
    while (std::isdigit(text_[next_])) value = 10 * value + (text_[next_++] - '0');
    if (first == '(') ++next_;
    return value;
  }

  std::string text_;
  const Ints& variables_;
  size_t next_ = 0;
};

TEST_CASE("coordinates that are joined again leave no division") {
  const Index position =
      Index::Variable("thread", 2 * 3 * 5 * 7 * 6) * 4 + Index::Variable("lane", 4);
  for (const Ints& shape :
       {Ints{2, 3, 5, 7, 24}, Ints{24, 7, 1, 5, 6}, Ints{1, 5040}, Ints{252, 10, 2}}) {
    CHECK(gpu::Flatten(gpu::Unflatten(position, shape), shape).text() == "(lane + thread * 4)");
  }
}

TEST_CASE("the lane stays out of the coordinates that it cannot change") {
  const gpu::Indices at =
      gpu::Unflatten(Index::Variable("t", 30) * 4 + Index::Variable("lane", 4), {10, 12});
  CHECK(at[0].text() == "(t / 3)");
  CHECK(at[1].text() == "((t % 3) * 4 + lane)");
}

TEST_CASE("sizes that vary leave no division either, and nothing is concluded from their values") {
  const auto coordinates = [](int64_t batch, int64_t length) {
    const gpu::Sizes shape = {gpu::Size::Varying("b", batch), gpu::Size::Varying("s", length), 3,
                              8};
    const Index position =
        Index::Variable("thread", shape.product() / 4) * 4 + Index::Variable("lane", 4);
    const gpu::Indices at = gpu::Unflatten(position, shape);
    CHECK(gpu::Flatten(at, shape) == position);
    KernelSource source{.name = "f",
                        .body = at[0].text() + " " + at[1].text() + " " + at[3].text()};
    gpu::TakeSizesAsArguments(source, DType::kUInt32);
    CHECK(source.sizes.at(0).value == 6 * length);
    return source.body;
  };
  for (const auto& [batch, length] : {std::pair(1, 1), {1, 8}, {3, 3}, {4, 64}})
    CHECK(coordinates(batch, length) ==
          "(thread / n0) (thread / 6 % n1) ((thread % 2) * 4 + lane)");
}

TEST_CASE("an index has the value of the arithmetic that made it, within its bounds") {
  std::mt19937 random(7);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  const Ints sizes = {1, 2, 3, 4, 6, 8, 12, 24};
  int faults = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<Index> indices;
    Ints values;
    for (const char* name : {"a", "b", "c"}) {
      const int64_t extent = sizes[below(8)] * sizes[below(8)];
      indices.push_back(Index::Variable(name, extent));
      values.push_back(below(extent));
    }
    const Ints variables = values;
    for (int step = 0; step < 8; ++step) {
      const size_t i = below(std::ssize(values)), j = below(std::ssize(values));
      const int64_t size = sizes[below(8)], cut = below(values[i] + 1);
      const Index &x = indices[i], &y = indices[j];
      const std::pair<Index, int64_t> choices[] = {
          {x / size, values[i] / size},
          {x % size, values[i] % size},
          {x * size + y, values[i] * size + values[j]},
          {x - cut, values[i] - cut},
          {values[i] + size - x, size},
          {x / size % 6 * size + x % size, values[i] % (6 * size)}};
      const auto& [index, value] = choices[below(6)];
      faults += Machine(index.text(), variables).Sum() != value || value < index.lowest().value() ||
                value > index.highest().value();
      indices.push_back(index);
      values.push_back(value);
    }
  }
  CHECK(faults == 0);
}

}  // namespace
}  // namespace tenon::testing
