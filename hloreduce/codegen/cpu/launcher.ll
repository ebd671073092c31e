; The launcher that every CPU kernel shares. launcher.py fills in the offsets of XLA's structures.

; One phase of a kernel: its function, its units, how many of them make a task, the bytes of local memory that a
; thread needs, and whether subnormals are flushed.
%phase = type {ptr, i64, i64, i64, i64}

; A phase in progress. It lives on the heap and counts its holders, because a helper may start after the call has
; returned; such a helper finds no task left, and so never follows the pointers. A cache line for each worker follows,
; with the next task of that worker's share. A worker that has done its own share goes on to the others'.
;            phase, buffers, scratch, tasks, workers, workers that joined, tasks done, holders
%job = type {ptr, ptr, ptr, i64, i64, i64, i64, i64}

@no_memory = private constant [42 x i8] c"a reduction kernel ran out of host memory\00"
@too_small = private constant [56 x i8] c"XLA gave a reduction kernel a struct of an older layout\00"

declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i32 @sched_yield()
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)

; One more than the key of each thread's local memory, or 0 before the first use.
@key = internal global i64 0

; This thread's local memory, grown to so many bytes, or null if there is none to be had. A stack would be too small
; for it. The block starts with its size, and lasts as long as the thread.
define internal ptr @local(i64 %bytes) nounwind {
entry:
  %key.slot = alloca i64
  %none = icmp eq i64 %bytes, 0
  br i1 %none, label %unused, label %find
unused:
  ret ptr @key
find:
  %stored = load atomic i64, ptr @key acquire, align 8
  %first = icmp eq i64 %stored, 0
  br i1 %first, label %create, label %get
create:
  store i64 0, ptr %key.slot
  %status = call i32 @pthread_key_create(ptr %key.slot, ptr @free)
  %refused = icmp ne i32 %status, 0
  br i1 %refused, label %fail, label %publish
publish:
  %created = load i64, ptr %key.slot
  %mine = add i64 %created, 1
  %race = cmpxchg ptr @key, i64 0, i64 %mine acq_rel acquire
  br label %find
get:
  %key = sub i64 %stored, 1
  %old = call ptr @pthread_getspecific(i64 %key)
  %missing = icmp eq ptr %old, null
  br i1 %missing, label %grow, label %measure
measure:
  %size = load i64, ptr %old
  %fits = icmp uge i64 %size, %bytes
  br i1 %fits, label %done, label %grow
grow:
  %padded = add i64 %bytes, 128
  %new = call ptr @malloc(i64 %padded)
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %fail, label %keep
keep:
  store i64 %bytes, ptr %new
  %kept = call i32 @pthread_setspecific(i64 %key, ptr %new)
  %lost = icmp ne i32 %kept, 0
  %spare = select i1 %lost, ptr %new, ptr %old
  call void @free(ptr %spare)
  br i1 %lost, label %fail, label %done
done:
  %block = phi ptr [%old, %measure], [%new, %keep]
  %inside = getelementptr i8, ptr %block, i64 127
  %aligned = call ptr @llvm.ptrmask.p0.i64(ptr %inside, i64 -64)
  ret ptr %aligned
fail:
  ret ptr null
}

define internal ptr @local_for(ptr %phase) nounwind {
  %whole = load %phase, ptr %phase
  %bytes = extractvalue %phase %whole, 3
  %local = call ptr @local(i64 %bytes)
  ret ptr %local
}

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

define internal void @release(ptr %job) nounwind {
  %holders = getelementptr %job, ptr %job, i32 0, i32 7
  %before = atomicrmw sub ptr %holders, i64 1 acq_rel
  %last = icmp eq i64 %before, 1
  br i1 %last, label %free, label %done
free:
  call void @free(ptr %job)
  br label %done
done:
  ret void
}

define internal void @run_units(ptr %phase, ptr %buffers, ptr %scratch, i64 %begin, i64 %end) nounwind {
  %whole = load %phase, ptr %phase
  %function = extractvalue %phase %whole, 0
  %flushes = extractvalue %phase %whole, 4
  %local = call ptr @local_for(ptr %phase)
  %mode = call i64 @choose_subnormals(i64 %flushes)
  call void %function(ptr %buffers, ptr %scratch, ptr %local, i64 %begin, i64 %end)
  call void @set_float_mode(i64 %mode)
  ret void
}

define internal void @work(ptr %job, i64 %worker) nounwind {
entry:
  %fixed = load {ptr, ptr, ptr, i64, i64}, ptr %job
  %phase = extractvalue {ptr, ptr, ptr, i64, i64} %fixed, 0
  %buffers = extractvalue {ptr, ptr, ptr, i64, i64} %fixed, 1
  %scratch = extractvalue {ptr, ptr, ptr, i64, i64} %fixed, 2
  %tasks = extractvalue {ptr, ptr, ptr, i64, i64} %fixed, 3
  %workers = extractvalue {ptr, ptr, ptr, i64, i64} %fixed, 4
  br label %share
share:
  %visited = phi i64 [0, %entry], [%visited.next, %exhausted]
  %count.before = phi i64 [0, %entry], [%count, %exhausted]
  %turn = add i64 %worker, %visited
  %owner = urem i64 %turn, %workers
  %owner.next = add i64 %owner, 1
  %scaled.first = mul i64 %owner, %tasks
  %scaled.stop = mul i64 %owner.next, %tasks
  %first = udiv i64 %scaled.first, %workers
  %stop = udiv i64 %scaled.stop, %workers
  %counter = getelementptr %job, ptr %job, i64 %owner.next
  br label %claim
claim:
  %count = phi i64 [%count.before, %share], [%count.next, %run]
  %taken = atomicrmw add ptr %counter, i64 1 monotonic
  %task = add i64 %first, %taken
  %claimed = icmp ult i64 %task, %stop
  br i1 %claimed, label %run, label %exhausted
run:
  %whole = load %phase, ptr %phase
  %units = extractvalue %phase %whole, 1
  %grain = extractvalue %phase %whole, 2
  %begin = mul i64 %task, %grain
  %beyond = add i64 %begin, %grain
  %end = call i64 @llvm.umin.i64(i64 %beyond, i64 %units)
  call void @run_units(ptr %phase, ptr %buffers, ptr %scratch, i64 %begin, i64 %end)
  %count.next = add i64 %count, 1
  br label %claim
exhausted:
  %visited.next = add i64 %visited, 1
  %more = icmp ult i64 %visited.next, %workers
  br i1 %more, label %share, label %report
report:
  %done = getelementptr %job, ptr %job, i32 0, i32 6
  %ignored = atomicrmw add ptr %done, i64 %count release
  ret void
}

define internal void @help(ptr %job) nounwind {
entry:
  %phase = load ptr, ptr %job
  %local = call ptr @local_for(ptr %phase)
  %unable = icmp eq ptr %local, null
  br i1 %unable, label %leave, label %join
join:
  %joined = getelementptr %job, ptr %job, i32 0, i32 5
  %worker = atomicrmw add ptr %joined, i64 1 monotonic
  call void @work(ptr %job, i64 %worker)
  br label %leave
leave:
  call void @release(ptr %job)
  ret void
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

; The caller may be a thread of the pool, so it works too, and waits only for tasks that a helper has begun.
define internal void @run_phase(ptr %frame, ptr %phase, ptr %buffers, ptr %scratch) nounwind {
entry:
  %threads.slot = alloca i64
  %whole = load %phase, ptr %phase
  %units = extractvalue %phase %whole, 1
  %grain = extractvalue %phase %whole, 2
  %small = icmp ule i64 %units, %grain
  br i1 %small, label %alone, label %count
count:
  store i64 1, ptr %threads.slot
  %has.pool = call i1 @ask(ptr %frame, i64 $Api_XLA_FFI_ThreadPool_NumThreads, i64 32, ptr %threads.slot, ptr null)
  %threads = load i64, ptr %threads.slot
  %last.unit = sub i64 %units, 1
  %last.task = udiv i64 %last.unit, %grain
  %tasks = add i64 %last.task, 1
  %workers = call i64 @llvm.umin.i64(i64 %threads, i64 %tasks)
  %single = icmp ule i64 %workers, 1
  br i1 %single, label %alone, label %allocate
allocate:
  %lines = add i64 %workers, 1
  %job = call ptr @calloc(i64 %lines, i64 64)
  %failed = icmp eq ptr %job, null
  br i1 %failed, label %alone, label %fill
fill:
  %j0 = insertvalue %job {ptr null, ptr null, ptr null, i64 0, i64 0, i64 1, i64 0, i64 0}, ptr %phase, 0
  %j1 = insertvalue %job %j0, ptr %buffers, 1
  %j2 = insertvalue %job %j1, ptr %scratch, 2
  %j3 = insertvalue %job %j2, i64 %tasks, 3
  %j4 = insertvalue %job %j3, i64 %workers, 4
  %j7 = insertvalue %job %j4, i64 %workers, 7
  store %job %j7, ptr %job
  br label %invite
invite:
  %invited = phi i64 [1, %fill], [%invited.next, %next]
  %coming = call i1 @ask(ptr %frame, i64 $Api_XLA_FFI_ThreadPool_Schedule, i64 40, ptr @help, ptr %job)
  br i1 %coming, label %next, label %refused
refused:
  call void @release(ptr %job)
  br label %next
next:
  %invited.next = add i64 %invited, 1
  %more = icmp ult i64 %invited.next, %workers
  br i1 %more, label %invite, label %join
join:
  call void @work(ptr %job, i64 0)
  %done.slot = getelementptr %job, ptr %job, i32 0, i32 6
  br label %wait
wait:
  %spins = phi i64 [0, %join], [%spins.next, %spin], [0, %yield]
  %done = load atomic i64, ptr %done.slot acquire, align 8
  %finished = icmp eq i64 %done, %tasks
  br i1 %finished, label %leave, label %spin
spin:
  %spins.next = add i64 %spins, 1
  %patient = icmp ult i64 %spins, 20000
  br i1 %patient, label %wait, label %yield
yield:
  %yielded = call i32 @sched_yield()
  br label %wait
leave:
  call void @release(ptr %job)
  ret void
alone:
  call void @run_units(ptr %phase, ptr %buffers, ptr %scratch, i64 0, i64 %units)
  ret void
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

define ptr @$launch(ptr %frame, ptr %phases, i64 %phase.count, i64 %scratch.bytes, i64 %local.bytes) nounwind {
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
  %local = call ptr @local(i64 %local.bytes)
  %unable = icmp eq ptr %local, null
  br i1 %unable, label %fail, label %choose
choose:
  %no.scratch = icmp eq i64 %scratch.bytes, 0
  br i1 %no.scratch, label %start, label %allocate
allocate:
  %padded = add i64 %scratch.bytes, 64
  %allocated = call ptr @malloc(i64 %padded)
  %failed = icmp eq ptr %allocated, null
  br i1 %failed, label %fail, label %start
start:
  %block = phi ptr [null, %choose], [%allocated, %allocate]
  %inside = getelementptr i8, ptr %block, i64 63
  %scratch = call ptr @llvm.ptrmask.p0.i64(ptr %inside, i64 -64)
  br label %test
test:
  %i = phi i64 [0, %start], [%i.next, %run]
  %more = icmp ult i64 %i, %phase.count
  br i1 %more, label %run, label %done
run:
  %phase = getelementptr %phase, ptr %phases, i64 %i
  call void @run_phase(ptr %frame, ptr %phase, ptr %buffers, ptr %scratch)
  %i.next = add i64 %i, 1
  br label %test
done:
  call void @free(ptr %block)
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
