"""C++ classes from a protobuf schema."""

def tenon_proto_library(name, src, **kwargs):
    """The classes of `src`, whose header is included as a third party's is: <STEM.pb.h>.

    Args:
      name: The target's name.
      src: A .proto file in this package. Its package must not be another project's, nor "tenon",
        which libtenon.so exports.
      **kwargs: As for cc_library.
    """
    folder = name + "_generated"
    stem = "{}/{}".format(folder, src.removesuffix(".proto"))
    native.genrule(
        name = name + "_protoc",
        srcs = [src],
        outs = [stem + ".pb.cc", stem + ".pb.h"],
        cmd = "protoc --proto_path=$$(dirname $<) --cpp_out=$(RULEDIR)/{} $<".format(folder),
    )
    native.cc_library(
        name = name,
        srcs = [stem + ".pb.cc"],
        hdrs = [stem + ".pb.h"],
        copts = ["-O1", "-w"],
        includes = [folder],
        linkopts = [
            "-lprotobuf",
            "-labsl_log_internal_check_op",
            "-labsl_log_internal_message",
            "-labsl_log_internal_nullguard",
        ],
        linkstatic = True,
        **kwargs
    )
