; What every XLA FFI handler shares. xla.py fills in the offsets of XLA's structures.

@no_memory = private constant [42 x i8] c"a reduction kernel ran out of host memory\00"
@too_small = private constant [56 x i8] c"XLA gave a reduction kernel a struct of an older layout\00"

define internal ptr @field(ptr %base, i64 %offset) nounwind {
  %address = getelementptr i8, ptr %base, i64 %offset
  %value = load ptr, ptr %address
  ret ptr %value
}

; Whether one of XLA's structs, which starts with its size, is large enough to have the field at this offset.
define internal i1 @has(ptr %struct, i64 %offset) nounwind {
  %size = load i64, ptr %struct
  %has = icmp ugt i64 %size, %offset
  ret i1 %has
}

; Calls one function of XLA's API, whose arguments are the context and one or two pointers. True if it worked.
define internal i1 @ask(ptr %frame, i64 %offset, i64 %size, ptr %first, ptr %second) nounwind {
entry:
  %arguments = alloca {i64, ptr, ptr, ptr, ptr}
  %api = call ptr @field(ptr %frame, i64 $CallFrame_api)
  %offered = call i1 @has(ptr %api, i64 %offset)
  br i1 %offered, label %call, label %failed
call:
  %context = call ptr @field(ptr %frame, i64 $CallFrame_ctx)
  %a0 = insertvalue {i64, ptr, ptr, ptr, ptr} zeroinitializer, i64 %size, 0
  %a2 = insertvalue {i64, ptr, ptr, ptr, ptr} %a0, ptr %context, 2
  %a3 = insertvalue {i64, ptr, ptr, ptr, ptr} %a2, ptr %first, 3
  %a4 = insertvalue {i64, ptr, ptr, ptr, ptr} %a3, ptr %second, 4
  store {i64, ptr, ptr, ptr, ptr} %a4, ptr %arguments
  %function = call ptr @field(ptr %api, i64 %offset)
  %error = call ptr %function(ptr %arguments)
  %worked = icmp eq ptr %error, null
  br i1 %worked, label %done, label %discard
discard:
  %e = insertvalue {i64, ptr, ptr} {i64 24, ptr null, ptr null}, ptr %error, 2
  store {i64, ptr, ptr} %e, ptr %arguments
  %destroy = call ptr @field(ptr %api, i64 $Api_XLA_FFI_Error_Destroy)
  call void %destroy(ptr %arguments)
  br label %failed
failed:
  ret i1 false
done:
  ret i1 true
}

define internal i64 @threads(ptr %frame) nounwind {
  %slot = alloca i64
  store i64 1, ptr %slot
  %has.pool = call i1 @ask(ptr %frame, i64 $Api_XLA_FFI_ThreadPool_NumThreads, i64 32, ptr %slot, ptr null)
  %threads = load i64, ptr %slot
  ret i64 %threads
}

define internal i1 @schedule(ptr %frame, ptr %task, ptr %data) nounwind {
  %coming = call i1 @ask(ptr %frame, i64 $Api_XLA_FFI_ThreadPool_Schedule, i64 40, ptr %task, ptr %data)
  ret i1 %coming
}

define internal void @collect(ptr %from, i64 %count, ptr %to) nounwind {
entry:
  br label %test
test:
  %i = phi i64 [0, %entry], [%i.next, %copy]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %copy, label %done
copy:
  %source = getelementptr ptr, ptr %from, i64 %i
  %buffer = load ptr, ptr %source
  %data = call ptr @field(ptr %buffer, i64 $Buffer_data)
  %target = getelementptr ptr, ptr %to, i64 %i
  store ptr %data, ptr %target
  %i.next = add i64 %i, 1
  br label %test
done:
  ret void
}

define ptr @$launch(ptr %frame, ptr %run, i64 %scratch.bytes) nounwind {
entry:
  %error.arguments = alloca {i64, ptr, ptr, i32}
  %first.extension = call ptr @field(ptr %frame, i64 $CallFrame_extension_start)
  %whole.frame = call i1 @has(ptr %frame, i64 $CallFrame_rets_rets)
  br i1 %whole.frame, label %search, label %refuse
search:
  %extension = phi ptr [%first.extension, %entry], [%next.extension, %identify]
  %is.call = icmp eq ptr %extension, null
  br i1 %is.call, label %find, label %identify
identify:
  ; An extension of type 1 asks for our version. Any other means nothing to us.
  %type.slot = getelementptr i8, ptr %extension, i64 $Metadata_Extension_extension_base_type
  %type = load i32, ptr %type.slot
  %next.extension = call ptr @field(ptr %extension, i64 $Metadata_Extension_extension_base_next)
  %is.query = icmp eq i32 %type, 1
  br i1 %is.query, label %query, label %search
query:
  %whole.extension = call i1 @has(ptr %extension, i64 $Metadata_Extension_metadata)
  br i1 %whole.extension, label %measure, label %refuse
measure:
  %metadata = call ptr @field(ptr %extension, i64 $Metadata_Extension_metadata)
  %whole.metadata = call i1 @has(ptr %metadata, i64 $Metadata_api_version_minor_version)
  br i1 %whole.metadata, label %describe, label %refuse
describe:
  %size = getelementptr i8, ptr %metadata, i64 $Metadata_api_version_struct_size
  %major = getelementptr i8, ptr %metadata, i64 $Metadata_api_version_major_version
  %minor = getelementptr i8, ptr %metadata, i64 $Metadata_api_version_minor_version
  store i64 24, ptr %size
  store i32 $major, ptr %major
  store i32 $minor, ptr %minor
  ret ptr null
find:
  %args.count.slot = getelementptr i8, ptr %frame, i64 $CallFrame_args_size
  %rets.count.slot = getelementptr i8, ptr %frame, i64 $CallFrame_rets_size
  %args.count = load i64, ptr %args.count.slot
  %rets.count = load i64, ptr %rets.count.slot
  %args = call ptr @field(ptr %frame, i64 $CallFrame_args_args)
  %rets = call ptr @field(ptr %frame, i64 $CallFrame_rets_rets)
  %buffer.count = add i64 %args.count, %rets.count
  %buffers = alloca ptr, i64 %buffer.count
  %results = getelementptr ptr, ptr %buffers, i64 %args.count
  call void @collect(ptr %args, i64 %args.count, ptr %buffers)
  call void @collect(ptr %rets, i64 %rets.count, ptr %results)
  %ran = call i1 @call(ptr %run, ptr %buffers, ptr null, i64 %scratch.bytes, ptr @threads, ptr @schedule, ptr %frame)
  br i1 %ran, label %done, label %fail
done:
  ret ptr null
fail:
  ; 8 is RESOURCE_EXHAUSTED.
  store {i64, ptr, ptr, i32} {i64 28, ptr null, ptr @no_memory, i32 8}, ptr %error.arguments
  br label %report
refuse:
  ; 3 is INVALID_ARGUMENT.
  store {i64, ptr, ptr, i32} {i64 28, ptr null, ptr @too_small, i32 3}, ptr %error.arguments
  br label %report
report:
  %api = call ptr @field(ptr %frame, i64 $CallFrame_api)
  %create = call ptr @field(ptr %api, i64 $Api_XLA_FFI_Error_Create)
  %error = call ptr %create(ptr %error.arguments)
  ret ptr %error
}
