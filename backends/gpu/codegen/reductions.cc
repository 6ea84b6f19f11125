// Operators that fold or scan rows.

#include "backends/gpu/codegen/rows.h"
#include "ops/math/reduce_ops.h"
#include "ops/type_context.h"

namespace tenon::gpu {
namespace {

// Names what a row comes to.
using Summary = std::function<std::string(const Site&, Rows&)>;

Summary Folding(Fold fold) {
  return [=](const Site& /*site*/, Rows& rows) { return rows.Reduce(fold); };
}

std::string Mean(const Site& /*site*/, Rows& rows) {
  return rows.Mean([](const std::string& x, const Indices&) { return x; });
}

std::string SumOfMagnitudes(const Site& /*site*/, Rows& rows) {
  return rows.Reduce(Fold::kSum, [](const std::string& x, const Indices&) {
    return Format("{0} < 0 ? -{0} : {0}", x);
  });
}

std::string SumOfSquares(const Site& /*site*/, Rows& rows) {
  return rows.Reduce(Fold::kSum,
                     [](const std::string& x, const Indices&) { return Format("{0} * {0}", x); });
}

std::string Norm(const Site& site, Rows& rows) {
  return site.Float(Format("sqrt({})", SumOfSquares(site, rows)));
}

std::string LogSum(const Site& site, Rows& rows) {
  return site.Float(Format("log({})", rows.Reduce(Fold::kSum)));
}

std::string SumOfExponentials(Rows& rows, const std::string& peak) {
  return rows.Reduce(Fold::kSum, [&](const std::string& x, const Indices&) {
    return Format("exp({} - {})", x, peak);
  });
}

std::string LogSumExp(const Site& site, Rows& rows) {
  const std::string peak = rows.Reduce(Fold::kMax);
  const std::string sum = SumOfExponentials(rows, peak);
  return site.Float(Format("fabs({0}) < INFINITY ? {0} + log({1}) : {0}", peak, sum));
}

std::string PowerMean(const Site& site, Rows& rows) {
  const auto p = static_cast<float>(site.node().Int("p"));
  const std::string sum = rows.Reduce(Fold::kSum, [&](const std::string& x, const Indices&) {
    return Format("pow(fabs({}), {})", x, Literal(p));
  });
  return site.Float(Format("pow({}, {})", sum, Literal(1 / p)));
}

// NaN is both the largest and the smallest value.
std::string PlaceOfExtreme(const Site& site, Rows& rows) {
  const std::string best = rows.Reduce(site.node().Is("ArgMin") ? Fold::kMin : Fold::kMax);
  const bool last = site.node().IntOr("select_last_index", 0) != 0;
  const auto place = [&](const std::string& x, const Indices& at) {
    return Format("{0} == {1} || {0} != {0} ? (i64){2} : {3}", x, best, at[site.Axis()].text(),
                  last ? 0 : rows.length());
  };
  return rows.Reduce(last ? Fold::kMax : Fold::kMin, place, "i64");
}

std::vector<bool> ListedAxes(const Site& site) {
  return math::ReducedAxes(site.node(), site.request.Has(1) ? site.in(1).contents.ToInts() : Ints(),
                           site.in(0).rank());
}

std::vector<bool> SpatialAxes(const Site& site) {
  return AxesBetween(2, site.in(0).rank(), site.in(0).rank());
}

std::vector<bool> OneAxis(const Site& site) {
  return AxesBetween(site.Axis(), site.Axis() + 1, site.in(0).rank());
}

// Rows take integers as i64.
Verdict FitsInt64(const Node& node) {
  return node.input(0)->dtype() == DType::kUInt64 ? Verdict::No("its operand is uint64") : true;
}

Recipe Reducing(std::vector<bool> (*axes)(const Site&), const Summary& summary,
                Verdict (*supports)(const Node&)) {
  const auto rule = [=](const Site& site, const Sink& sink) {
    const std::vector<bool> along = axes(site);
    Rows rows(site, along);
    const std::string value = site.Let(summary(site, rows));
    rows.ForEachRow([&](const Indices& at) {
      Indices to;
      for (size_t axis = 0; axis < at.size(); ++axis) {
        if (!along[axis] || site.out().rank() == site.in(0).rank()) to.push_back(at[axis]);
      }
      sink(0, to, value);
    });
    return rows.Finish();
  };
  return {.rows = rule, .reach = Reach::kOnce, .known_inputs = {1}, .supports = supports};
}

KernelSource Hardmax(const Site& site, const Sink& sink) {
  Rows rows(site, OneAxis(site));
  const std::string place = PlaceOfExtreme(site, rows);
  rows.ForEachElement([&](const std::string& /*x*/, const Indices& at) {
    sink(0, at, site.Float(Format("{} == {} ? 1.0f : 0.0f", at[site.Axis()].text(), place)));
  });
  return rows.Finish();
}

// Shifting by the maximum changes no result, and keeps every exponential within [0, 1].
KernelSource Softmax(const Site& site, const Sink& sink) {
  Rows rows(site, OneAxis(site));
  const std::string peak = rows.Reduce(Fold::kMax);
  const std::string sum = SumOfExponentials(rows, peak);
  const bool logs = site.node().Is("LogSoftmax");
  const std::string total = site.Float(logs ? Format("log({})", sum) : "1.0f / " + sum);
  rows.ForEachElement([&](const std::string& x, const Indices& at) {
    sink(0, at,
         site.Float(logs ? Format("{} - {} - {}", x, peak, total)
                         : Format("exp({} - {}) * {}", x, peak, total)));
  });
  return rows.Finish();
}

KernelSource Scan(const Site& site, const Sink& sink) {
  const TensorSpec& x = site.in(0);
  const int64_t axis = NormalizeAxis(site.in(1).contents.IntAt(0), x.rank());
  const auto walked = [&](Indices at) {
    if (site.node().Int("reverse") != 0) at[axis] = SizeOf(x, axis) - 1 - at[axis];
    return at;
  };
  Rows rows(site.writer,
            {.tensor = x, .along = AxesBetween(axis, axis + 1, x.rank()), .in_order = true},
            [&](const Indices& at) { return site.read(0, walked(at)); });
  const bool multiplies = site.node().Is("CumProd");
  site.writer.Line("{} running = {};", IsFloat(x.dtype) ? "float" : "u64", multiplies ? 1 : 0);
  rows.ForEachElement([&](const std::string& element, const Indices& at) {
    const std::string before = site.writer.Define(ValueType(x.dtype), "running");
    site.writer.Line("running {}= {};", multiplies ? '*' : '+', element);
    sink(0, walked(at),
         site.node().Int("exclusive") != 0 ? before
                                           : site.writer.Define(ValueType(x.dtype), "running"));
  });
  return rows.Finish();
}

// The range is widened to hold zero. If it is empty the scale is 1.
KernelSource DynamicQuantize(const Site& site, const Sink& sink) {
  Rows rows(site, std::vector<bool>(site.in(0).rank(), true));
  const auto end = [&](Fold fold, const char* function) {
    return rows.Reduce(fold, [&](const std::string& x, const Indices&) {
      return Format("{}({}, 0.0f)", function, x);
    });
  };
  const std::string low = end(Fold::kMin, "fmin"), high = end(Fold::kMax, "fmax");
  const std::string scale =
      site.Float(Format("{0} == {1} ? 1.0f : ({1} - {0}) / 255.0f", low, high));
  const auto level = [&](const std::string& x, const std::string& zero) {
    return site.Let(Format("fmin(fmax(rint({} / {}) + {}, 0.0f), 255.0f)", x, scale, zero));
  };
  const std::string zero = level("-" + low, "0.0f");
  rows.ForEachElement(
      [&](const std::string& x, const Indices& at) { sink(0, at, level(x, zero)); });
  rows.ForEachRow([&](const Indices& /*at*/) {
    sink(1, {}, scale);
    sink(2, {}, zero);
  });
  return rows.Finish();
}

}  // namespace

void AddReductions(Recipes& recipes) {
  recipes["ReduceSum"] = Reducing(ListedAxes, Folding(Fold::kSum), FitsInt64);
  recipes["ReduceProd"] = Reducing(ListedAxes, Folding(Fold::kProduct), FitsInt64);
  recipes["ReduceMax"] = Reducing(ListedAxes, Folding(Fold::kMax), FitsInt64);
  recipes["ReduceMin"] = Reducing(ListedAxes, Folding(Fold::kMin), FitsInt64);
  recipes["ReduceMean"] = Reducing(ListedAxes, Mean, FitsInt64);
  recipes["ReduceL1"] = Reducing(ListedAxes, SumOfMagnitudes, FitsInt64);
  recipes["ReduceSumSquare"] = Reducing(ListedAxes, SumOfSquares, FitsInt64);
  recipes["ReduceL2"] = Reducing(ListedAxes, Norm, OnFloats);
  recipes["ReduceLogSum"] = Reducing(ListedAxes, LogSum, OnFloats);
  recipes["ReduceLogSumExp"] = Reducing(ListedAxes, LogSumExp, OnFloats);
  recipes["GlobalAveragePool"] = Reducing(SpatialAxes, Mean, OnFloats);
  recipes["GlobalMaxPool"] = Reducing(SpatialAxes, Folding(Fold::kMax), OnFloats);
  recipes["GlobalLpPool"] = Reducing(SpatialAxes, PowerMean, OnFloats);
  recipes["ArgMax"] = recipes["ArgMin"] = Reducing(OneAxis, PlaceOfExtreme, FitsInt64);
  recipes["Hardmax"] = {.rows = Hardmax, .reach = Reach::kOnce};
  recipes["Softmax"] = recipes["LogSoftmax"] = {.rows = Softmax, .reach = Reach::kOnce};
  recipes["CumSum"] =
      recipes["CumProd"] = {.rows = Scan, .reach = Reach::kOnce, .known_inputs = {1}};
  recipes["DynamicQuantizeLinear"] = {.rows = DynamicQuantize, .reach = Reach::kOnce};
}

}  // namespace tenon::gpu
