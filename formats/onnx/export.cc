#include "formats/onnx/export.h"

#include <llvm/Support/Path.h>

#include <algorithm>
#include <limits>
#include <list>
#include <memory>

#include "formats/onnx/downgrade.h"
#include "formats/onnx/held_over.h"
#include "formats/onnx/mapped_pages.h"
#include "formats/onnx/model_text.h"
#include "formats/onnx/opsets.h"
#include "formats/onnx/plan.h"
#include "formats/onnx/standard.h"
#include "formats/onnx/upgrade.h"
#include "formats/onnx/writer.h"
#include "ir/walk.h"
#include "ops/interfaces.h"
#include "ops/rejection.h"
#include "support/files.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace onnx_format {
namespace {

constexpr int64_t kDefaultOpset = 17;
constexpr int64_t kIrVersionWithFunctions = 8;
// What protobuf parsers accept.
constexpr size_t kMaxMessageBytes = std::numeric_limits<int32_t>::max() - 1024;

int64_t OwnOpset(const Model& model) {
  const auto found = model.info().opsets.find("");
  return found == model.info().opsets.end() ? kDefaultOpset : found->second;
}

int64_t IrVersion(const Model& model, const Plan& plan) {
  const ModelInfo& info = model.info();
  int64_t version = std::max<int64_t>(info.ir_version, IrVersionOf(1));
  if (info.ir_version == 0 || plan.opset > OwnOpset(model)) {
    version = std::max(version, IrVersionOf(plan.opset));
  } else if (plan.opset < OwnOpset(model) && info.opsets.size() <= 1) {
    // Whoever asks for an old opset has an old runtime, which refuses a new IR version too.
    version = std::min(version, IrVersionOf(plan.opset));
  }
  if (plan.functions.empty() && plan.specialisations.empty()) return version;
  return std::max({version, info.ir_version, kIrVersionWithFunctions});
}

// Runtimes recognise quantised tensors by these operators, and no other spelling keeps 4-bit
// weights as small. So they are worth a newer opset than the model's own.
int64_t OpsetForQuantization(const Model& model) {
  int64_t opset = OwnOpset(model);
  for (const Node* node : AllNodes(model.graph())) {
    if (!node->IsOneOf({"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}) ||
        RejectionOf(*node))
      continue;
    Spelling spelling;
    int64_t needed = opset;
    while (needed <= kNewestOpset && !Downgrade(*node, needed, spelling)) ++needed;
    if (needed <= kNewestOpset) opset = needed;
  }
  return opset;
}

std::unique_ptr<Plan> PlanExport(const Model& model, const ExportOptions& options) {
  if (options.opset < 0 || options.opset > kNewestOpset) {
    throw InvalidArgument("there is no opset {}", options.opset)
        .WithHint(Format("The newest is {}.", kNewestOpset));
  }
  const int64_t opset = options.opset != 0 ? options.opset : OwnOpset(model);
  const bool is_for_training = model.info().carried && HasTrainingInfo(*model.info().carried);
  if (opset != OwnOpset(model) && is_for_training) {
    throw Unimplemented("the model's training graphs cannot be converted to opset {}", opset);
  }
  // The first of these at which every node can be written.
  Ints choices = {opset};
  if (options.opset == 0) {
    const int64_t newer = is_for_training ? opset : OpsetForQuantization(model);
    if (newer != opset) choices.insert(choices.begin(), newer);
    if (opset < kFirstModernOpset) choices.push_back(kFirstModernOpset);
  }
  for (size_t choice = 0;; ++choice) {
    try {
      std::unique_ptr<Plan> plan = MakePlan(model, choices[choice], options.fused_as_functions);
      NameValues(plan->graph);
      return plan;
    } catch (const Error& error) {
      if (choice + 1 == choices.size() || error.category() != ErrorCategory::kUnimplemented) throw;
    }
  }
}

// The call of a function that stands for an operator counts as that operator.
void CountOperators(const PlannedGraph& graph, std::map<std::string, size_t>& counts) {
  for (const PlannedNode& node : graph.nodes) {
    ++counts[node.domain.empty() ? node.op
             : node.source       ? node.source->op().id
                                 : node.domain + "." + node.op];
    for (const std::unique_ptr<PlannedGraph>& body : node.bodies) CountOperators(*body, counts);
  }
}

void AppendOpsets(const Opsets& opsets, int field, Message& message) {
  for (const auto& [domain, version] : opsets) {
    message.Nested(field, Message()
                              .Bytes(onnx::OperatorSetIdProto::kDomainFieldNumber, domain)
                              .Int(onnx::OperatorSetIdProto::kVersionFieldNumber, version));
  }
}

Message EncodeKeptFunction(const Function& function, int64_t opset) {
  Message message;
  Opsets opsets;
  for (const Field& field : Fields(function.encoded)) {
    if (field.number != onnx::FunctionProto::kOpsetImportFieldNumber) message.Append(field.encoded);
  }
  for (const NodeProto* node : AllNodes(function.proto.body)) {
    const std::string domain(node->domain);
    opsets[domain] = domain.empty() ? opset : function.proto.opsets.at(domain);
  }
  if (opsets.empty()) opsets[""] = opset;
  AppendOpsets(opsets, onnx::FunctionProto::kOpsetImportFieldNumber, message);
  return message;
}

Message EncodeModel(const Model& model, const Plan& plan, DataFile* data) {
  Opsets opsets = model.info().opsets;
  if (plan.uses_standard_domain || !plan.specialisations.empty() || opsets.empty() ||
      opsets.contains("")) {
    opsets[""] = plan.opset;
  }
  // A model whose operators of ONNX Runtime's are all lowered is standard ONNX.
  const std::string contrib(ContribOp::kDomain);
  if (plan.functions.empty() && !plan.other_domains.contains(contrib)) opsets.erase(contrib);
  opsets.insert(plan.other_domains.begin(), plan.other_domains.end());
  for (const Plan::Specialisation& function : plan.specialisations)
    opsets.emplace(function.domain, 1);

  Message message;
  message.Int(onnx::ModelProto::kIrVersionFieldNumber, IrVersion(model, plan));
  if (const Carried& carried = model.info().carried) {
    message.Append(*carried);
  } else {
    message.Bytes(onnx::ModelProto::kProducerNameFieldNumber, "tenon");
  }
  message.Nested(onnx::ModelProto::kGraphFieldNumber, EncodeMainGraph(plan, data));
  AppendOpsets(opsets, onnx::ModelProto::kOpsetImportFieldNumber, message);
  for (const Function* function : plan.functions) {
    message.Nested(onnx::ModelProto::kFunctionsFieldNumber,
                   EncodeKeptFunction(*function, plan.opset));
  }
  for (const Plan::Specialisation& function : plan.specialisations) {
    Message encoded;
    encoded.Bytes(onnx::FunctionProto::kNameFieldNumber, function.name).Append(function.body);
    AppendOpsets(opsets, onnx::FunctionProto::kOpsetImportFieldNumber, encoded);
    message.Nested(onnx::ModelProto::kFunctionsFieldNumber,
                   encoded.Bytes(onnx::FunctionProto::kDomainFieldNumber, function.domain));
  }
  return message;
}

void ExpectFits(const Message& message) {
  if (message.size() <= kMaxMessageBytes) return;
  throw ResourceExhausted("the model takes {}, and one ONNX message holds at most {}",
                          FormatBytes(message.size()), FormatBytes(kMaxMessageBytes));
}

void StreamTo(AtomicFile& file, std::string_view bytes) {
  Stream(bytes, [&](std::string_view piece) { file.Write(piece); });
}

void WriteData(const DataFile& data, AtomicFile& file) {
  size_t written = 0;
  for (const DataFile::Entry& entry : data.entries) {
    file.Write(std::string(entry.offset - written, '\0'));
    StreamTo(file, BytesOf(entry.tensor));
    written = entry.offset + entry.tensor.byte_size();
  }
}

// A runtime looks for the data beside the name by which it opens the model. So a link into another
// folder needs the data in both, unless a link leads it there too.
std::vector<std::string> DataPaths(const std::string& path, const DataFile& data) {
  if (data.entries.empty()) return {};
  const Location model = Locate(path);
  if (model.is_stream) {
    throw InvalidArgument("cannot write external data beside '{}': it is not a regular file", path);
  }
  const llvm::StringRef folder = llvm::sys::path::parent_path(model.path);
  const std::string beside_name = path + ".data";
  if (llvm::sys::path::parent_path(Locate(beside_name).path) == folder) return {beside_name};
  const std::string beside_file =
      Format("{}/{}", folder.str(), llvm::sys::path::filename(beside_name).str());
  if (Locate(beside_file).path == Locate(beside_name).path) return {beside_name};
  return {beside_name, beside_file};
}

std::string TextOf(const Message& model) {
  try {
    return PrintModelText(model.ToString());
  } catch (const Error& error) {
    throw error.WithHint("Give the result a name that ends in .onnx.");
  }
}

void Export(const Model& model, const std::string& path, const ExportOptions& options) {
  const std::unique_ptr<Plan> plan = PlanExport(model, options);
  DataFile data{llvm::sys::path::filename(path + ".data").str()};
  Message message = EncodeModel(model, *plan, options.external_data ? &data : nullptr);
  if (message.size() > kMaxMessageBytes && !options.external_data) {
    message = EncodeModel(model, *plan, &data);
  }
  ExpectFits(message);

  std::list<AtomicFile> data_files;
  for (const std::string& data_path : DataPaths(path, data))
    data_files.emplace_back(data_path, FileRole::kExternalData, /*like=*/path);
  AtomicFile file(path, FileRole::kModel);
  if (llvm::StringRef(path).ends_with_insensitive(".onnxtxt")) {
    file.Write(TextOf(message));
  } else {
    message.WriteTo([&](std::string_view bytes) { StreamTo(file, bytes); });
  }
  std::vector<AtomicFile*> files;
  for (AtomicFile& data_file : data_files) {
    WriteData(data, data_file);
    files.push_back(&data_file);
  }
  files.push_back(&file);
  AtomicFile::CommitTogether(files);
}

}  // namespace
}  // namespace onnx_format

void ExportOnnx(const Model& model, const std::string& path, const ExportOptions& options) {
  onnx_format::Export(model, path, options);
}

std::string ExportOnnxBytes(const Model& model, const ExportOptions& options) {
  if (options.external_data) throw InvalidArgument("external data needs a file to lie beside");
  const onnx_format::Message message =
      onnx_format::EncodeModel(model, *onnx_format::PlanExport(model, options), nullptr);
  onnx_format::ExpectFits(message);
  return message.ToString();
}

std::map<std::string, size_t> CountWrittenOperators(const Model& model,
                                                    const ExportOptions& options) {
  std::map<std::string, size_t> counts;
  onnx_format::CountOperators(onnx_format::PlanExport(model, options)->graph, counts);
  return counts;
}

Verdict CanWriteOnnx(const Model& model, int64_t opset, std::string_view op, DType dtype,
                     const Attributes& attributes) {
  if (opset == 0) opset = std::max(onnx_format::OwnOpset(model), onnx_format::kFirstModernOpset);
  if (op == "Swish" && opset > onnx_format::FirstVersion(op))
    return Verdict::No(Format("ONNX Runtime does not load Swish at opset {}", opset));
  Verdict verdict = Verdict::No("there is no such operator");
  if (onnx_format::FirstVersion(op) != 0) {
    verdict = onnx_format::CanDowngrade(op, dtype, attributes, opset);
  } else if (const OpDef* def = model.ops().Find(op)) {
    if (dtype == DType::kBFloat16 && def->Find<LacksBFloat16>())
      return Verdict::No(Format("ONNX Runtime's schema of {} has no bfloat16", op));
    if (onnx_format::HeldOverVersion(*def) != 0 ? onnx_format::KeepsMeaningAt(*def, opset)
                                                : onnx_format::IsWrittenAsItIs(model, *def)) {
      return true;
    }
  }
  if (verdict) return true;
  return Verdict::No(Format("{} cannot be written at opset {}: {}", op, opset, verdict.reason()));
}

}  // namespace tenon
