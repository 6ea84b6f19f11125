#include "formats/caffe/window.h"

#include <algorithm>
#include <string>

#include "support/make_error.h"

namespace tenon::caffe {
namespace {

// `<stem>_h` and `<stem>_w` are another way to give the field `name`.
Ints EitherForm(const Fields& p, const char* name, const std::string& stem, int64_t axes,
                int64_t fallback) {
  Ints values = PerAxis(p, name, axes, fallback);
  for (const int axis : {0, 1}) {
    const std::string single = stem + (axis == 0 ? "_h" : "_w");
    if (!p.Has(single)) continue;
    if (axes != 2) throw InvalidArgument("'{}' needs a bottom of 4 axes", single);
    if (p.Has(name) && values[axis] != p.Int(single)) {
      throw InvalidArgument("'{}' and '{}' disagree", name, single);
    }
    values[axis] = p.Int(single);
  }
  return values;
}

}  // namespace

Window::Window(const Fields& p, int64_t axes)
    : kernel(EitherForm(p, "kernel_size", "kernel", axes, 0)),
      strides(EitherForm(p, "stride", "stride", axes, 1)),
      pads(EitherForm(p, "pad", "pad", axes, 0)) {
  if (std::ranges::count(kernel, 0) > 0) throw InvalidArgument("the kernel's size is missing or 0");
  if (std::ranges::count(strides, 0) > 0) throw InvalidArgument("a stride cannot be 0");
}

Ints Window::PadsWith(const Ints& ends) const {
  Ints all = pads;
  all.insert(all.end(), ends.begin(), ends.end());
  return all;
}

Ints PerAxis(const Fields& p, const char* name, int64_t axes, int64_t fallback) {
  Ints values = p.IntList(name);
  if (values.size() <= 1) return Ints(axes, values.empty() ? fallback : values.front());
  if (std::ssize(values) != axes) {
    throw InvalidArgument("'{}' has {} values for {} axes", name, values.size(), axes);
  }
  return values;
}

}  // namespace tenon::caffe
