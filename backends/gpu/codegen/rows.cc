#include "backends/gpu/codegen/rows.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "runtime/lowering/layout.h"

namespace tenon::gpu {
namespace {

constexpr int64_t kWarp = 32, kGroupSize = 128;
constexpr int64_t kMaxRegisters = 32;
// About what keeps a multiprocessor busy. With fewer, a row is cut finer.
constexpr int64_t kEnoughThreads = 256;
// Eight floats make a sector, which is the least that a GPU fetches.
constexpr int64_t kSector = 8;

// What is tuned for along an axis that varies.
constexpr int64_t kUsualRows = 8, kUsualLength = 256;

struct FoldText {
  const char* name;
  const char* real_start;
  const char* integer_start;
  std::string_view real_step;
  std::string_view integer_step;
};

constexpr std::array<FoldText, 4> kFolds = {{
    {"sum", "0.0f", "0", "{0} + {1}", "(u64){0} + (u64){1}"},
    {"product", "1.0f", "1", "{0} * {1}", "(u64){0} * (u64){1}"},
    {"max", "-INFINITY", "(i64)((u64)1 << 63)", "max_nan({0}, {1})", "max({0}, {1})"},
    {"min", "INFINITY", "(i64)(~(u64)0 >> 1)", "min_nan({0}, {1})", "min({0}, {1})"},
}};

}  // namespace

std::vector<bool> AxesBetween(int64_t first, int64_t end, int64_t rank) {
  std::vector<bool> marked(rank);
  std::fill(marked.begin() + first, marked.begin() + end, true);
  return marked;
}

Rows::Rows(const Site& site, std::vector<bool> along)
    : Rows(site.writer, {site.in(0), std::move(along)},
           [&site](const Indices& at) { return site.read(0, at); }) {}

Rows::Rows(KernelWriter& writer, RowShape shape, Source source)
    : writer_(writer),
      shape_(std::move(shape)),
      source_(std::move(source)),
      type_(IsFloat(shape_.tensor.dtype) ? "float" : "i64") {
  const TensorSpec& tensor = shape_.tensor;
  if (tensor.size() == 0) throw Unimplemented("an operand is empty");
  std::vector<size_t> order(tensor.rank());
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    order[PhysicalAxis(axis, tensor.rank(), tensor.layout)] = axis;
  }
  for (const size_t axis : order) {
    const int64_t groups = axis == 1 ? shape_.channel_groups : 1;
    const Size size = SizesOf(tensor)[axis] / groups;
    if (groups > 1) axes_.push_back({axis, groups, size, false});
    if (size != 1) axes_.push_back({axis, size, 1, shape_.along[axis]});
  }
  for (const Axis& axis : axes_) {
    Size& count = axis.along ? length_ : rows_;
    count = count * axis.size;
  }
  ChooseThreads();

  // Threads past the last row repeat it, since all must reach the barriers.
  const std::string& index = writer_.index_type();
  // Short rows may have far more threads than elements, too many to number in the index type.
  writer_.Line("const {0} thread = LOCAL_ID(0);", index);
  writer_.Line("const {0} own_row = ({0})GROUP_ID(0) * {1} + thread / {2} * {3} + thread % {3};",
               index, group_size_ / width_, width_ * abreast_, abreast_);
  writer_.Line("const bool live = own_row < {};", rows_);
  writer_.Line("const {} row = live ? own_row : {}, member = thread / {} % {};", index, rows_ - 1,
               abreast_, width_);
  if (!in_registers_) return;
  writer_.Line("{} held[{}];", type_, steps_.value() * lanes_);
  Pass([&](const Index& slot, const Indices& at) {
    writer_.Line("held[{}] = {};", slot.text(), source_(at));
  });
}

int64_t Rows::RowsSideBySide(int64_t elements) const {
  int64_t run = 1, neighbours = 1;
  auto axis = axes_.rbegin();
  for (; axis != axes_.rend() && axis->along; ++axis) run *= axis->size.Or(kUsualLength);
  if (std::none_of(axis, axes_.rend(), std::mem_fn(&Axis::along))) return 1;
  for (; axis != axes_.rend() && !axis->along; ++axis) neighbours *= axis->size.Or(kUsualRows);
  return static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::min(neighbours, CeilDiv(elements, run)))));
}

// Where rows are interleaved in memory, as an image's channels are when they come last, their
// threads are too, so that a warp uses the whole of each sector that it fetches.
void Rows::ChooseThreads() {
  const bool contiguous = !axes_.empty() && axes_.back().along;
  if (!shape_.in_order) {
    if (contiguous && type_ == "float" && length_.IsMultipleOf(KernelWriter::kLanes))
      lanes_ = KernelWriter::kLanes;
    const int64_t rows = rows_.Typical(kUsualRows), length = length_.Typical(kUsualLength);
    const int64_t pieces = length / lanes_;
    const auto wants_more = [&] {
      const bool idle = rows * width_ < kEnoughThreads * writer_.multiprocessors();
      if (!contiguous) return idle && width_ * 8 < pieces;
      return width_ < pieces &&
             (width_ < kWarp || length > width_ * kMaxRegisters || (idle && width_ * 2 < pieces));
    };
    const int64_t fewest = RowsSideBySide(kSector);
    while (width_ * fewest < kMaxGroupSize && wants_more()) width_ *= 2;
    if (width_ > 1) abreast_ = std::clamp(kGroupSize / width_, fewest, RowsSideBySide(kWarp));
  }
  steps_ = CeilDiv(length_, width_ * lanes_);
  group_size_ = std::max(width_ * abreast_,
                         std::min(kGroupSize, CeilDiv(threads().Or(kGroupSize), kWarp) * kWarp));
  in_registers_ = !shape_.in_order && steps_.fixed() &&
                  steps_.value() * lanes_ * (type_ == "float" ? 1 : 2) <= kMaxRegisters;
}

Indices Rows::Coordinates(const Index& column) const {
  Indices at(shape_.tensor.rank());
  for (const bool along : {false, true}) {
    Sizes sizes;
    for (const Axis& axis : axes_) sizes.push_back(axis.along == along ? axis.size : 1);
    const Indices parts = Unflatten(along ? column : Index::Variable("row", rows_), sizes);
    for (size_t index = 0; index < axes_.size(); ++index) {
      at[axes_[index].logical] = at[axes_[index].logical] + parts[index] * axes_[index].stride;
    }
  }
  return at;
}

// A thread past the end of the row reads its last piece again. With no branch around them,
// all its loads can be in flight at once.
void Rows::Pass(const std::function<void(const Index&, const Indices&)>& visit, bool writes) {
  const Size pieces = length_ / lanes_;
  // Rows that share a group have few threads each, which must keep many loads in flight.
  const char* unroll = in_registers_ ? "UNROLL " : abreast_ > 1 ? "_Pragma(\"unroll 8\") " : "";
  writer_.Open("{}for ({} turn = 0; turn < {}; ++turn)", unroll, writer_.index_type(), steps_);
  const std::string place = Format("turn * {} + member", width_);
  writer_.Line("const bool inside = {};",
               pieces.IsMultipleOf(width_) ? "true" : Format("{} < {}", place, pieces));
  writer_.Line("const {} piece = inside ? {} : {};", writer_.index_type(), place, pieces - 1);
  if (writes) writer_.Open("if (live && inside)");
  writer_.ForLanes(lanes_, [&](const Index& lane) {
    visit(Index::Variable("turn", steps_) * lanes_ + lane,
          Coordinates(Index::Variable("piece", pieces) * lanes_ + lane));
  });
  if (writes) writer_.Close();
  writer_.Close();
}

std::string Rows::Element(const Index& slot, const Indices& at) {
  return writer_.Let(type_, in_registers_ ? Format("held[{}]", slot.text()) : source_(at));
}

std::string Rows::Reduce(Fold fold, const Term& term, std::string type) {
  if (type.empty()) type = type_;
  const bool real = type == "float";
  const FoldText& text = kFolds[static_cast<size_t>(fold)];
  std::string total = writer_.NewName();
  writer_.Line("{} {} = {};", type, total, real ? text.real_start : text.integer_start);
  Pass([&](const Index& slot, const Indices& at) {
    const std::string value = writer_.Let(type, term(Element(slot, at), at));
    writer_.Line("{0} = inside ? {1} : {0};", total,
                 Format(fmt::runtime(real ? text.real_step : text.integer_step), total, value));
  });
  if (width_ == 1) return total;
  writer_.Shared(type, "shared_" + type, group_size_);
  return writer_.Define(type, Format("group_{}{}_strided({}, {}, {}, shared_{})", text.name,
                                     real ? "" : "_i64", total, width_, abreast_, type));
}

std::string Rows::Reduce(Fold fold) {
  return Reduce(fold, [](const std::string& x, const Indices& /*at*/) { return x; });
}

std::string Rows::Mean(const Term& term) {
  return writer_.Define(type_, Format("{} / ({}){}", Reduce(Fold::kSum, term), type_, length_));
}

std::string Rows::First() { return writer_.Define(type_, source_(Coordinates(0))); }

void Rows::ForEachElement(const std::function<void(const std::string&, const Indices&)>& visit) {
  Pass([&](const Index& slot, const Indices& at) { visit(Element(slot, at), at); },
       /*writes=*/true);
}

void Rows::ForEachRow(const std::function<void(const Indices&)>& visit) {
  writer_.Open("if (live && member == 0)");
  visit(Coordinates(0));
  writer_.Close();
}

KernelSource Rows::Finish() {
  return writer_.Finish({CeilDiv(threads().value(), group_size_), 1, 1}, {group_size_, 1, 1});
}

}  // namespace tenon::gpu
