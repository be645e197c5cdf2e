// The part of XLA's foreign function interface that the handlers use, at version 0.1.
//
// XLA's own header comes with jaxlib, and its type names change between versions. Declaring these
// few structs here lets the library build without JAX, and one binary serve every version.
// tests/jax/layout.cpp compares them with the header of the installed jaxlib.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ctc_op::xla {

inline constexpr int api_major = 0, api_minor = 1;

enum class DataType : int {
  pred = 1,
  s8 = 2,
  s16 = 3,
  s32 = 4,
  s64 = 5,
  u8 = 6,
  u16 = 7,
  u32 = 8,
  u64 = 9,
  f16 = 10,
  f32 = 11,
  f64 = 12,
  bf16 = 16
};
enum class ErrorCode : int { invalid_argument = 3, internal = 13 };
enum class Stage : int { initialize = 2, execute = 3 };
enum class ExtensionType : int { metadata = 1 };
enum class AttributeType : int { scalar = 3 };

struct Error;
struct Context;

struct Extension {
  size_t struct_size;
  ExtensionType type;
  Extension* next;
};

// How nearly every struct begins.
struct Header {
  size_t struct_size;
  Extension* extension;
};

struct Version {
  Header header;
  int major_version, minor_version;
};

struct Metadata {
  size_t struct_size;
  Version version;
  uint32_t traits;
};

// A call frame with this extension asks for the handler's metadata, and for nothing else.
struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

struct Buffer {
  Header header;
  DataType dtype;
  void* data;
  int64_t rank;
  int64_t* dims;
};

// The operands, or the results.
struct Buffers {
  Header header;
  int64_t size;
  int* types;
  Buffer** items;
};

struct Name {
  const char* characters;
  size_t size;
};

struct Scalar {
  DataType dtype;
  void* value;
};

struct Attributes {
  Header header;
  int64_t size;
  AttributeType* types;
  Name** names;
  void** values;
};

struct CreateError {
  Header header;
  const char* message;
  ErrorCode code;
};

struct GetStream {
  Header header;
  Context* context;
  void* stream;  // out
};

struct AllocateMemory {
  Header header;
  Context* context;
  size_t size, alignment;
  void* data;  // out
};

struct FreeMemory {
  Header header;
  Context* context;
  size_t size;
  void* data;
};

struct Api {
  Header header;
  Version version;
  const void* internal;
  Error* (*create_error)(CreateError*);
  const void* before_get_stream[3];
  Error* (*get_stream)(GetStream*);
  const void* before_allocate_memory[4];
  Error* (*allocate_memory)(AllocateMemory*);
  Error* (*free_memory)(FreeMemory*);
};

struct CallFrame {
  Header header;
  const Api* api;
  Context* context;
  Stage stage;
  Buffers operands, results;
  Attributes attributes;
};

template <class Struct>
inline constexpr Header header_of{sizeof(Struct), nullptr};

}  // namespace ctc_op::xla
