// A compiler's message often names the node, and one trial of that node alone confirms it.
// Otherwise a binary search finds the shortest start of the part that is refused. A start reads
// what the whole part reads, so unlike any other cut it gives the compiler no new inputs to refuse.
//
// One culprit casts suspicion on the other nodes of its operator, which are tried form by form. So
// the runs grow with the logarithm of the part's size and with the number of refused forms.
#include "backends/accelerator/compiler/culprits.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "backends/accelerator/qdq.h"
#include "backends/accelerator/refusals.h"
#include "backends/accelerator/units.h"
#include "ops/graph_builder.h"
#include "support/make_error.h"
#include "verify/excerpt.h"

namespace tenon::accelerator {
namespace {

using Answer = VendorCompiler::Answer;
using Remedy = CompilerRefusal::Remedy;

// A line of suspects is given up once so many have proved innocent.
constexpr int kMaxInnocents = 2;
// How many of the model's operators are tried before the compiler is taken to be broken.
constexpr size_t kMaxSamples = 3;

// What no trial splits: a node, or a QDQ group on a chip that computes only those.
struct Unit {
  const PartModel* part;
  std::vector<const Node*> nodes;
  // The one that does the work.
  const Node* main;
  std::string form = {};
};

using Units = std::vector<const Unit*>;

// In the order of their last nodes.
std::vector<Unit> UnitsOf(const Profile& profile, const PartModel& part) {
  const Graph& graph = part.model->graph();
  std::vector<std::vector<const Node*>> groups;
  if (profile.quantized) groups = QuantizedUnits(profile, graph, {});
  std::unordered_map<const Node*, const std::vector<const Node*>*> group_of;
  for (const std::vector<const Node*>& group : groups) {
    for (const Node* node : group) group_of[node] = &group;
  }
  std::vector<Unit> units;
  for (const Node& node : graph.nodes()) {
    const auto group = group_of.find(&node);
    if (group != group_of.end() && group->second->back() != &node) continue;
    Unit unit = {&part, group == group_of.end() ? std::vector{&node} : *group->second, &node};
    for (const Node* member : unit.nodes) {
      if (IsQdq(*unit.main)) unit.main = member;
      unit.form += FormKey(*member);
    }
    units.push_back(std::move(unit));
  }
  return units;
}

bool Mentions(std::string_view words, std::string_view name) {
  const auto in_word = [&](size_t at) {
    return at < words.size() && (llvm::isAlnum(words[at]) || words[at] == '_');
  };
  for (size_t at = words.find(name); !name.empty() && at != std::string_view::npos;
       at = words.find(name, at + 1)) {
    if (!in_word(at - 1) && !in_word(at + name.size())) return true;
  }
  return false;
}

// How surely the words point at the node; 0 if not at all. A long name is seldom there by chance.
size_t Suspicion(std::string_view words, const Node& node) {
  constexpr size_t kForOperator = 4;
  size_t name = Mentions(words, node.name()) ? node.name().size() : 0;
  for (const Value* result : node.outputs()) {
    if (Mentions(words, result->name())) name = std::max(name, result->name().size());
  }
  size_t suspicion = name + (Mentions(words, node.op().name) ? kForOperator : 0);
  for (const auto& body : node.bodies()) {
    for (const Node& inner : body->nodes())
      suspicion = std::max(suspicion, Suspicion(words, inner));
  }
  return suspicion;
}

// Whether a compiler works the value out before any run: a shape, or weights that it dequantises.
bool IsStatic(const Value& value) {
  const Node* producer = value.producer();
  return producer && (value.type().elements ||
                      (producer->bodies().empty() &&
                       std::ranges::all_of(producer->inputs(), [](const Value* operand) {
                         return !operand || operand->constant();
                       })));
}

class Search {
 public:
  Search(VendorCompiler& compiler, const Profile& profile, std::span<const PartModel> parts,
         const PartModel& refused)
      : compiler_(compiler), profile_(profile), refused_(refused) {
    for (const PartModel& part : parts) {
      if (part.device_opset != 0) llvm::append_range(all_, UnitsOf(profile, part));
    }
    for (const Unit& unit : all_) {
      if (unit.part == &refused) own_.push_back(&unit);
    }
  }

  std::vector<Culprit> Run(const std::string& words) && {
    if (const Unit* named = NamedIn(words)) {
      BlameAlike(*named);
      ExpectSomeAcceptance(words);
    } else {
      ExpectSomeAcceptance(words);
      Bisect(words);
    }
    compiler_.ExpectStillWorking();
    return std::move(culprits_);
  }

 private:
  void Bisect(const std::string& words) {
    // The first `taken` units are accepted together, and the first `count` are refused.
    size_t taken = 0, count = own_.size();
    std::string why = words;
    while (count - taken > 1) {
      const size_t middle = (taken + count) / 2;
      const Answer& answer = Try(std::span(own_).first(middle));
      (answer.accepted ? taken : count) = middle;
      if (!answer.accepted) why = answer.words;
    }
    const Unit& last = *own_[count - 1];
    if (!TryAlone(last).accepted) {
      BlameAlike(last);
    } else {
      const bool can_cut = count > 1 && last.nodes.size() == 1;
      culprits_.push_back({last.main, {can_cut ? Remedy::kCut : Remedy::kHost, why}});
    }
  }

  const Answer& Try(std::span<const Unit* const> units) {
    std::vector<const Node*> nodes;
    for (const Unit* unit : units) llvm::append_range(nodes, unit->nodes);
    std::unordered_set<const Node*> seen(nodes.begin(), nodes.end());
    std::vector<uint64_t> ids;
    for (size_t next = 0; next < nodes.size(); ++next) {
      ids.push_back(nodes[next]->id());
      for (const Value* operand : nodes[next]->inputs()) {
        if (operand && IsStatic(*operand) && seen.insert(operand->producer()).second)
          nodes.push_back(operand->producer());
      }
    }
    const PartModel& part = *units.front()->part;
    return compiler_.Try(*CutOut(*part.model, ids, 0, {}, nullptr).model, part.device_opset);
  }

  const Answer& TryAlone(const Unit& unit) { return Try(Units{&unit}); }

  // A compiler that is broken would have every node sent to the host.
  void ExpectSomeAcceptance(const std::string& words) {
    Units samples = own_;
    std::ranges::stable_partition(
        samples, [&](const Unit* unit) { return Suspicion(words, *unit->main) == 0; });
    std::set<std::string> tried;
    for (const Unit* unit : samples) {
      if (compiler_.has_accepted() || tried.size() == kMaxSamples) break;
      if (tried.insert(unit->main->op().id).second) TryAlone(*unit);
    }
    for (const char* op : {"Relu", "Add"}) {
      if (compiler_.has_accepted() || !profile_.Has(op) || profile_.quantized) continue;
      Model model(refused_.model->shared_ops());
      model.info() = refused_.model->info();
      GraphBuilder builder(model.graph());
      builder.NameGraph("trial");
      Value* x = builder.AddInput("x", Type::OfTensor(DType::kFloat32, ToDims({1, 8, 8, 8})));
      builder.SetOutputs({builder.Emit(op, Values(op == std::string_view("Add") ? 2 : 1, x))});
      compiler_.Try(model, refused_.device_opset);
    }
    if (compiler_.has_accepted()) return;
    throw External("the compiler refuses everything, even single nodes: {}", words)
        .WithHint("Write the parts without --compiler, and try the command on one of them.");
  }

  // One that the words point at, and that is refused alone; else null.
  const Unit* NamedIn(const std::string& words) {
    std::multimap<size_t, const Unit*, std::greater<>> suspects;
    for (const Unit* unit : own_) {
      if (const size_t suspicion = Suspicion(words, *unit->main)) suspects.emplace(suspicion, unit);
    }
    std::set<std::string> innocent;
    for (const auto& [suspicion, unit] : suspects) {
      if (std::ssize(innocent) == kMaxInnocents) break;
      if (innocent.contains(unit->form)) continue;
      if (!TryAlone(*unit).accepted) return unit;
      innocent.insert(unit->form);
    }
    return nullptr;
  }

  // `guilty` is refused alone. Its own form comes first, and then those with its attributes.
  void BlameAlike(const Unit& guilty) {
    Units kin = {&guilty};
    for (const Unit& unit : all_) {
      if (&unit != &guilty && unit.main->op().id == guilty.main->op().id) kin.push_back(&unit);
    }
    std::ranges::stable_partition(kin, [&](const Unit* unit) {
      return unit->main->attributes() == guilty.main->attributes();
    });
    llvm::MapVector<llvm::StringRef, Units> forms;
    for (const Unit* unit : kin) forms[unit->form].push_back(unit);
    int innocents = 0;
    for (const auto& [form, twins] : forms) {
      const Answer& answer = TryAlone(*twins.front());
      innocents = answer.accepted ? innocents + 1 : 0;
      if (innocents == kMaxInnocents) break;
      if (!answer.accepted) Blame(twins, answer.words);
    }
  }

  // The first of `twins` is refused. The others share its fate, unless one that is tried does not:
  // the compiler may object to a name, or to the weights' values.
  void Blame(const Units& twins, const std::string& words) {
    bool alike = true;
    for (const size_t witness : {twins.size() - 1, twins.size() / 2}) {
      if (!form_decides_) alike = alike && !TryAlone(*twins[witness]).accepted;
    }
    form_decides_ = form_decides_ || (alike && twins.size() > 1);
    const Remedy remedy = alike && twins[0]->nodes.size() == 1 ? Remedy::kLegalize : Remedy::kHost;
    for (const Unit* unit : std::span(twins).first(alike ? twins.size() : 1))
      culprits_.push_back({unit->main, {remedy, words}});
  }

  VendorCompiler& compiler_;
  const Profile& profile_;
  const PartModel& refused_;
  // Of all the device's parts, and of the refused one, in running order.
  std::vector<Unit> all_;
  Units own_;
  // Whether twins have been seen to share their fate.
  bool form_decides_ = false;
  std::vector<Culprit> culprits_;
};

}  // namespace

std::vector<Culprit> FindCulprits(VendorCompiler& compiler, const Profile& profile,
                                  std::span<const PartModel> parts, const PartModel& refused,
                                  const std::string& words) {
  return Search(compiler, profile, parts, refused).Run(words);
}

}  // namespace tenon::accelerator
