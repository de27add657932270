// The part of the C ABI of XLA's foreign function interface that our handler
// reads, so that building qgemm needs no JAX. XLA only appends fields to these
// structs, and checks the version that a handler reports when it is registered.

#ifndef QGEMM_PYTHON_XLAABI_H
#define QGEMM_PYTHON_XLAABI_H

#include <cstddef>
#include <cstdint>

namespace qgemm::python::xla {

constexpr int32_t kMajorVersion = 0, kMinorVersion = 3;
constexpr int32_t kMetadataExtension = 1;
constexpr int32_t kInvalidArgument = 3;
constexpr int32_t kScalarAttribute = 3;

struct Error;
struct Context;

struct Extension {
  size_t size;
  int32_t kind;
  Extension *next;
};

/// What every other struct starts with.
struct Header {
  size_t size = 0;
  Extension *extensions = nullptr;
};

struct Version : Header {
  int32_t majorNumber, minorNumber;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};

/// A call with this extension asks for the metadata, and runs nothing.
struct MetadataRequest : Extension {
  Metadata *metadata;
};

/// Dense and row-major.
struct Buffer : Header {
  int32_t element;
  void *data;
  int64_t rank;
  const int64_t *shape;
};

struct Buffers : Header {
  int64_t count;
  const int32_t *kinds;
  const Buffer *const *buffers;
};

struct Scalar {
  int32_t element;
  const void *value;
};

struct Attributes : Header {
  int64_t count;
  const int32_t *kinds;
  const void *names;
  const void *const *values;
};

struct ErrorRequest : Header {
  const char *message;
  int32_t code;
};

/// Asks for a property of the running computation.
template <typename T>
struct Request : Header {
  Context *context;
  T answer;
};

struct Api : Header {
  Version version;
  const void *internal;
  Error *(*createError)(ErrorRequest *);
  const void *unusedAfterErrors[3];
  Error *(*getStream)(Request<void *> *);
  const void *unusedAfterStream[12];
  Error *(*getDeviceOrdinal)(Request<int32_t> *);
};

struct CallFrame : Header {
  const Api *api;
  Context *context;
  int32_t stage;
  Buffers arguments, results;
  Attributes attributes;
};

} // namespace qgemm::python::xla

#endif // QGEMM_PYTHON_XLAABI_H
