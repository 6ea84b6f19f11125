#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace google::protobuf {
class Message;
}

namespace tenon::caffe {

// A message of a prototxt, read by the names in tenon_caffe.proto. Old and new layers thus look
// alike, and protobuf's headers stay out of the files that translate them.
class Fields {
 public:
  explicit Fields(const google::protobuf::Message& message) : message_(&message) {}

  // Whether the file gives it. False also for a field that this kind of message lacks.
  bool Has(std::string_view name) const;

  // Each gives the schema's default for a field that is left out.
  bool Bool(std::string_view name) const;
  int64_t Int(std::string_view name) const;
  float Float(std::string_view name) const;
  // A string, or the name of an enum's value.
  std::string Text(std::string_view name) const;
  Fields Message(std::string_view name) const;

  Ints IntList(std::string_view name) const;
  std::vector<double> FloatList(std::string_view name) const;
  std::vector<std::string> TextList(std::string_view name) const;
  std::vector<Fields> MessageList(std::string_view name) const;

  // An Int that must be from 1 to 2^31 - 1. Throws InvalidArgument.
  int64_t Count(std::string_view name) const;

 private:
  const google::protobuf::Message* message_;
};

}  // namespace tenon::caffe
