#include "backends/accelerator/shadows.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <vector>

#include "ops/op_def.h"

namespace tenon::accelerator {

Shadow Shadow::Of(Tensor held, Tensor exact) {
  if (!exact.defined() || !IsComputable(exact.dtype()) || exact == held) return {};
  const std::vector<double> is = held.ToDoubles(), should = exact.ToDoubles();
  Shadow shadow = {std::move(held), std::move(exact)};
  double peak = 0, distance = 0;
  for (size_t index = 0; index < is.size(); ++index) {
    if (std::isfinite(should[index])) peak = std::max(peak, std::abs(should[index]));
    if (is[index] == should[index] || (std::isnan(is[index]) && std::isnan(should[index])))
      continue;
    const double apart = std::abs(is[index] - should[index]);
    if (apart <= distance) continue;
    distance = std::isnan(apart) ? std::numeric_limits<double>::infinity() : apart;
    shadow.worst = static_cast<int64_t>(index);
  }
  if (distance == 0) return {};
  shadow.error = IsFloat(shadow.held.dtype()) ? std::min(distance / peak, 1.0) : 1;
  return shadow;
}

void Shadows::Put(const Value& value, Shadow shadow, size_t reads) {
  const std::pair key = {std::this_thread::get_id(), &value};
  const std::scoped_lock lock(mutex_);
  entries_.erase(key);
  if (shadow && reads > 0) entries_[key] = {std::move(shadow), reads};
}

Shadow Shadows::Take(const Value& value, const Tensor& held) {
  const Value* source = &value;
  while (source->producer() && source->index() == 0 && Has(*source->producer(), Trait::kReshapes))
    source = source->producer()->input(0);
  const std::scoped_lock lock(mutex_);
  const auto entry = entries_.find({std::this_thread::get_id(), source});
  if (entry == entries_.end()) return {};
  Shadow shadow = entry->second.shadow;
  if (--entry->second.reads == 0) entries_.erase(entry);
  // A run that was trapped leaves its shadows behind.
  if (shadow.held.size() != held.size() || shadow.held.Reshaped(held.shape()) != held) return {};
  shadow.held = held;
  shadow.exact = shadow.exact.Reshaped(held.shape());
  return shadow;
}

}  // namespace tenon::accelerator
