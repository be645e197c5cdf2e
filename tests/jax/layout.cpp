// Compiles only if native/xla/ffi.h agrees with the header of the installed jaxlib.
#include "../../native/xla/ffi.h"
#include "xla/ffi/api/c_api.h"

using namespace ctc_op::xla;

#define SAME_FIELD(Ours, ours, Theirs, theirs)                      \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(Ours::ours) == sizeof(Theirs::theirs))
#define SAME_VALUE(ours, theirs) static_assert(static_cast<int>(ours) == theirs)
// XLA refuses a struct of ours that is shorter than it expects.
#define LONG_ENOUGH(Ours, Theirs) static_assert(sizeof(Ours) >= Theirs##_STRUCT_SIZE)

using TheirExtension = decltype(XLA_FFI_Metadata_Extension::extension_base);

static_assert(api_major == XLA_FFI_API_MAJOR && api_minor <= XLA_FFI_API_MINOR);

SAME_VALUE(DataType::pred, XLA_FFI_DataType_PRED);
SAME_VALUE(DataType::s8, XLA_FFI_DataType_S8);
SAME_VALUE(DataType::s16, XLA_FFI_DataType_S16);
SAME_VALUE(DataType::s32, XLA_FFI_DataType_S32);
SAME_VALUE(DataType::s64, XLA_FFI_DataType_S64);
SAME_VALUE(DataType::u8, XLA_FFI_DataType_U8);
SAME_VALUE(DataType::u16, XLA_FFI_DataType_U16);
SAME_VALUE(DataType::u32, XLA_FFI_DataType_U32);
SAME_VALUE(DataType::u64, XLA_FFI_DataType_U64);
SAME_VALUE(DataType::f16, XLA_FFI_DataType_F16);
SAME_VALUE(DataType::f32, XLA_FFI_DataType_F32);
SAME_VALUE(DataType::f64, XLA_FFI_DataType_F64);
SAME_VALUE(DataType::bf16, XLA_FFI_DataType_BF16);
SAME_VALUE(ErrorCode::invalid_argument, XLA_FFI_Error_Code_INVALID_ARGUMENT);
SAME_VALUE(ErrorCode::internal, XLA_FFI_Error_Code_INTERNAL);
SAME_VALUE(Stage::initialize, XLA_FFI_ExecutionStage_INITIALIZE);
SAME_VALUE(Stage::execute, XLA_FFI_ExecutionStage_EXECUTE);
SAME_VALUE(ExtensionType::metadata, XLA_FFI_Extension_Metadata);
SAME_VALUE(AttributeType::scalar, XLA_FFI_AttrType_SCALAR);

SAME_FIELD(Header, extension, XLA_FFI_CallFrame, extension_start);
SAME_FIELD(Extension, type, TheirExtension, type);
SAME_FIELD(Version, major_version, XLA_FFI_Api_Version, major_version);
SAME_FIELD(Version, minor_version, XLA_FFI_Api_Version, minor_version);
SAME_FIELD(Metadata, version, XLA_FFI_Metadata, api_version);
SAME_FIELD(Metadata, traits, XLA_FFI_Metadata, traits);
SAME_FIELD(MetadataExtension, metadata, XLA_FFI_Metadata_Extension, metadata);

SAME_FIELD(Buffer, dtype, XLA_FFI_Buffer, dtype);
SAME_FIELD(Buffer, data, XLA_FFI_Buffer, data);
SAME_FIELD(Buffer, rank, XLA_FFI_Buffer, rank);
SAME_FIELD(Buffer, dims, XLA_FFI_Buffer, dims);
SAME_FIELD(Buffers, size, XLA_FFI_Args, size);
SAME_FIELD(Buffers, items, XLA_FFI_Args, args);
SAME_FIELD(Buffers, size, XLA_FFI_Rets, size);
SAME_FIELD(Buffers, items, XLA_FFI_Rets, rets);
SAME_FIELD(Name, characters, XLA_FFI_ByteSpan, ptr);
SAME_FIELD(Name, size, XLA_FFI_ByteSpan, len);
SAME_FIELD(Scalar, dtype, XLA_FFI_Scalar, dtype);
SAME_FIELD(Scalar, value, XLA_FFI_Scalar, value);
SAME_FIELD(Attributes, size, XLA_FFI_Attrs, size);
SAME_FIELD(Attributes, types, XLA_FFI_Attrs, types);
SAME_FIELD(Attributes, names, XLA_FFI_Attrs, names);
SAME_FIELD(Attributes, values, XLA_FFI_Attrs, attrs);

SAME_FIELD(CreateError, message, XLA_FFI_Error_Create_Args, message);
SAME_FIELD(CreateError, code, XLA_FFI_Error_Create_Args, errc);
SAME_FIELD(GetStream, context, XLA_FFI_Stream_Get_Args, ctx);
SAME_FIELD(GetStream, stream, XLA_FFI_Stream_Get_Args, stream);
SAME_FIELD(AllocateMemory, context, XLA_FFI_DeviceMemory_Allocate_Args, ctx);
SAME_FIELD(AllocateMemory, size, XLA_FFI_DeviceMemory_Allocate_Args, size);
SAME_FIELD(AllocateMemory, alignment, XLA_FFI_DeviceMemory_Allocate_Args, alignment);
SAME_FIELD(AllocateMemory, data, XLA_FFI_DeviceMemory_Allocate_Args, data);
SAME_FIELD(FreeMemory, context, XLA_FFI_DeviceMemory_Free_Args, ctx);
SAME_FIELD(FreeMemory, size, XLA_FFI_DeviceMemory_Free_Args, size);
SAME_FIELD(FreeMemory, data, XLA_FFI_DeviceMemory_Free_Args, data);
LONG_ENOUGH(CreateError, XLA_FFI_Error_Create_Args);
LONG_ENOUGH(GetStream, XLA_FFI_Stream_Get_Args);
LONG_ENOUGH(AllocateMemory, XLA_FFI_DeviceMemory_Allocate_Args);
LONG_ENOUGH(FreeMemory, XLA_FFI_DeviceMemory_Free_Args);

SAME_FIELD(Api, create_error, XLA_FFI_Api, XLA_FFI_Error_Create);
SAME_FIELD(Api, get_stream, XLA_FFI_Api, XLA_FFI_Stream_Get);
SAME_FIELD(Api, allocate_memory, XLA_FFI_Api, XLA_FFI_DeviceMemory_Allocate);
SAME_FIELD(Api, free_memory, XLA_FFI_Api, XLA_FFI_DeviceMemory_Free);

SAME_FIELD(CallFrame, api, XLA_FFI_CallFrame, api);
SAME_FIELD(CallFrame, context, XLA_FFI_CallFrame, ctx);
SAME_FIELD(CallFrame, stage, XLA_FFI_CallFrame, stage);
SAME_FIELD(CallFrame, operands, XLA_FFI_CallFrame, args);
SAME_FIELD(CallFrame, results, XLA_FFI_CallFrame, rets);
SAME_FIELD(CallFrame, attributes, XLA_FFI_CallFrame, attrs);
