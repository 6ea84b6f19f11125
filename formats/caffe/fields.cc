#include "formats/caffe/fields.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <limits>

#include "support/make_error.h"

namespace tenon::caffe {
namespace {

using google::protobuf::FieldDescriptor;
using Proto = google::protobuf::Message;

const FieldDescriptor* FieldOf(const Proto& message, std::string_view name) {
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
  TENON_CHECK(field);
  return field;
}

// `read(reflection, field, index)` for each value of a repeated field.
template <typename T, typename Read>
std::vector<T> ListOf(const Proto& message, std::string_view name, Read read) {
  const FieldDescriptor* field = FieldOf(message, name);
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<T> list;
  for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
    list.emplace_back(read(reflection, field, i));
  }
  return list;
}

}  // namespace

bool Fields::Has(std::string_view name) const {
  const FieldDescriptor* field = message_->GetDescriptor()->FindFieldByName(name);
  if (!field) return false;
  return field->is_repeated() ? message_->GetReflection()->FieldSize(*message_, field) > 0
                              : message_->GetReflection()->HasField(*message_, field);
}

bool Fields::Bool(std::string_view name) const {
  return message_->GetReflection()->GetBool(*message_, FieldOf(*message_, name));
}

int64_t Fields::Int(std::string_view name) const {
  const FieldDescriptor* field = FieldOf(*message_, name);
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
    return message_->GetReflection()->GetInt32(*message_, field);
  }
  return message_->GetReflection()->GetUInt32(*message_, field);
}

float Fields::Float(std::string_view name) const {
  return message_->GetReflection()->GetFloat(*message_, FieldOf(*message_, name));
}

std::string Fields::Text(std::string_view name) const {
  const FieldDescriptor* field = FieldOf(*message_, name);
  if (!field->enum_type()) return message_->GetReflection()->GetString(*message_, field);
  return std::string(message_->GetReflection()->GetEnum(*message_, field)->name());
}

Fields Fields::Message(std::string_view name) const {
  return Fields(message_->GetReflection()->GetMessage(*message_, FieldOf(*message_, name)));
}

Ints Fields::IntList(std::string_view name) const {
  return ListOf<int64_t>(*message_, name, [&](auto& reflection, auto* field, int i) -> int64_t {
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return reflection.GetRepeatedInt32(*message_, field, i);
      case FieldDescriptor::CPPTYPE_UINT32:
        return reflection.GetRepeatedUInt32(*message_, field, i);
      default:
        return reflection.GetRepeatedInt64(*message_, field, i);
    }
  });
}

std::vector<double> Fields::FloatList(std::string_view name) const {
  return ListOf<double>(*message_, name, [&](auto& reflection, auto* field, int i) {
    return reflection.GetRepeatedFloat(*message_, field, i);
  });
}

std::vector<std::string> Fields::TextList(std::string_view name) const {
  return ListOf<std::string>(*message_, name, [&](auto& reflection, auto* field, int i) {
    return reflection.GetRepeatedString(*message_, field, i);
  });
}

std::vector<Fields> Fields::MessageList(std::string_view name) const {
  return ListOf<Fields>(*message_, name, [&](auto& reflection, auto* field, int i) {
    return Fields(reflection.GetRepeatedMessage(*message_, field, i));
  });
}

int64_t Fields::Count(std::string_view name) const {
  const int64_t count = Int(name);
  if (count < 1 || count > std::numeric_limits<int32_t>::max()) {
    throw Has(name) ? InvalidArgument("'{}' cannot be {}", name, count)
                    : InvalidArgument("'{}' is missing", name);
  }
  return count;
}

}  // namespace tenon::caffe
