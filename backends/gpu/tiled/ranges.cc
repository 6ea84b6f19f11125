#include "backends/gpu/tiled/ranges.h"

#include <bit>
#include <limits>

#include "support/text.h"

namespace tenon::gpu {
namespace {

constexpr int64_t kMaxInt = std::numeric_limits<int32_t>::max();

}  // namespace

int64_t PowerOfTwoFor(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

Grid::Grid(KernelWriter& writer, const Size& groups, int64_t threads)
    : groups(groups),
      threads(threads),
      group(writer.LetIndex("GROUP_ID(0)", groups)),
      thread(writer.LetIndex("LOCAL_ID(0)", threads)) {
  if (groups.value() > kMaxInt)
    throw Unimplemented("it needs {} groups of threads", groups.value());
}

Grid Grid::Covering(KernelWriter& writer, const Size& count) {
  constexpr int64_t kThreads = 128;
  return {writer, CeilDiv(count, kThreads), kThreads};
}

KernelSource Grid::Finish(KernelWriter& writer) const {
  return writer.Finish({groups.value(), 1, 1}, {threads, 1, 1});
}

void Loop(KernelWriter& writer, const Size& count, int64_t unroll,
          const std::function<void(const Index&)>& body) {
  const std::string name = writer.NewName();
  if (count == 1) {
    writer.Open("");
  } else {
    TENON_CHECK(unroll != kWholly || count.fixed());
    const bool wholly = unroll == kWholly || (count.fixed() && unroll >= count.value());
    writer.Open("{0} for ({1} {2} = 0; {2} < {3}; ++{2})",
                wholly ? "UNROLL" : Format("_Pragma(\"unroll {}\")", unroll), writer.index_type(),
                name, count);
  }
  body(Index::Variable(name, count));
  writer.Close();
}

// A negative index wraps round to a large one, so one comparison tests both ends.
Index Bounds::Inside(const Index& index, const Size& extent) {
  if (index.IsInside(extent)) return index;
  if (writer_.index_type() == "u32" &&
      (index.lowest().value() < -kMaxInt || index.highest().value() > 2 * kMaxInt)) {
    throw Unimplemented("it reaches too far past the edge of a tensor");
  }
  const std::string name = writer_.Let(writer_.index_type(), index.text());
  conditions_.push_back(Format("{} < {}", name, extent));
  return Index::Variable(name, extent);
}

Index Bounds::Inside(const Index& first, const Index& lane, const Size& extent) {
  if (!extent.IsMultipleOf(kLanes) || !first.IsMultipleOf(kLanes))
    return Inside(first + lane, extent);
  return Inside(first / kLanes, extent / kLanes) * kLanes + lane;
}

std::string Bounds::condition() const {
  return conditions_.empty() ? "true" : Join(conditions_, " && ");
}

std::string Bounds::Read(const std::function<std::string()>& read) const {
  return conditions_.empty() ? read() : writer_.Guarded(writer_.Let("bool", condition()), read);
}

void Bounds::If(const std::function<void()>& body) const {
  if (conditions_.empty()) return body();
  writer_.Open("if ({})", condition());
  body();
  writer_.Close();
}

}  // namespace tenon::gpu
