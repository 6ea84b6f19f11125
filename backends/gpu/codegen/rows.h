// A kernel in which a run of threads shares each row of a tensor: the elements that differ only
// along some of its axes. A row that fits in their registers is read once, however many passes are
// made over it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backends/gpu/codegen/recipe.h"

namespace tenon::gpu {

enum class Fold : std::uint8_t { kSum, kProduct, kMax, kMin };

struct RowShape {
  // Its layout should be that of the memory read, so that neighbouring threads read neighbours.
  TensorSpec tensor;
  // By axis: whether a row runs along it.
  std::vector<bool> along;
  // If a row runs along axis 1, it covers one of this many equal parts of it.
  int64_t channel_groups = 1;
  // One thread walks each row, in order.
  bool in_order = false;
};

// Marks the axes [first, end) among `rank`.
std::vector<bool> AxesBetween(int64_t first, int64_t end, int64_t rank);

class Rows {
 public:
  using Source = std::function<std::string(const Indices& at)>;
  using Term = std::function<std::string(const std::string& x, const Indices& at)>;

  // Throws Unimplemented if the tensor is empty. Integers and booleans are taken as i64.
  Rows(KernelWriter& writer, RowShape shape, Source source);
  // Of the node's first operand.
  Rows(const Site& site, std::vector<bool> along);

  const Size& length() const { return length_; }

  // Names the fold of `term` over the row, which is of `type`, or of the elements' if that is
  // empty.
  std::string Reduce(Fold fold, const Term& term, std::string type = {});
  // Of the elements themselves.
  std::string Reduce(Fold fold);
  std::string Mean(const Term& term);
  // Names the row's first element.
  std::string First();

  void ForEachElement(const std::function<void(const std::string& x, const Indices& at)>& visit);
  // In one thread of each row, with the coordinates of its first element.
  void ForEachRow(const std::function<void(const Indices& at)>& visit);

  KernelSource Finish();

 private:
  // An axis of the tensor, or one of the two that axis 1 is cut into.
  struct Axis {
    size_t logical;
    Size size;
    Size stride;
    bool along;
  };

  // How many rows lie side by side in `elements` of memory, as a power of two.
  int64_t RowsSideBySide(int64_t elements) const;
  void ChooseThreads();
  Size threads() const { return CeilDiv(rows_, abreast_) * abreast_ * width_; }
  Indices Coordinates(const Index& column) const;
  void Pass(const std::function<void(const Index& slot, const Indices& at)>& visit,
            bool writes = false);
  std::string Element(const Index& slot, const Indices& at);

  KernelWriter& writer_;
  RowShape shape_;
  Source source_;
  // "float" or "i64".
  std::string type_;
  // In the order of memory.
  std::vector<Axis> axes_;
  Size rows_ = 1;
  Size length_ = 1;
  // Each of `width_` threads takes `lanes_` neighbours at each of `steps_`.
  int64_t width_ = 1;
  int64_t lanes_ = 1;
  Size steps_ = 1;
  // Neighbouring threads take this many neighbouring rows, so a row's own threads lie so far apart.
  int64_t abreast_ = 1;
  int64_t group_size_ = 0;
  bool in_registers_ = false;
};

}  // namespace tenon::gpu
