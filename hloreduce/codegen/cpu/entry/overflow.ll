; Telling whether a plan overflowed, from the flag that each thread's floating-point unit sets at no cost.
; direct.py fills in C's FE_OVERFLOW.

; A watch stands between a plan and its pool, and then between the pool and each task.
;              @watch.phase, the pool, the byte to set, and the phase in progress
%watch = type {ptr, ptr, ptr, ptr}

declare i32 @feclearexcept(i32)
declare i32 @fetestexcept(i32)

; A `run` that calls another, whose address is its first size. Its first buffer is the byte that an overflow sets to 1.
define internal void @watch.run(ptr %buffers, ptr %sizes, ptr %scratch, ptr %pool) nounwind {
  %watch = alloca %watch
  %byte = load ptr, ptr %buffers
  %run = load ptr, ptr %sizes
  %own.buffers = getelementptr ptr, ptr %buffers, i64 1
  %own.sizes = getelementptr i64, ptr %sizes, i64 1
  %w1 = insertvalue %watch {ptr @watch.phase, ptr null, ptr null, ptr null}, ptr %pool, 1
  %w2 = insertvalue %watch %w1, ptr %byte, 2
  store %watch %w2, ptr %watch
  call void %run(ptr %own.buffers, ptr %own.sizes, ptr %scratch, ptr %watch)
  ret void
}

define internal void @watch.phase(ptr %watch, ptr %phase, ptr %local) nounwind {
  %watched = alloca %phase
  %whole = load %phase, ptr %phase
  %phase.slot = getelementptr %watch, ptr %watch, i32 0, i32 3
  store ptr %phase, ptr %phase.slot
  %p0 = insertvalue %phase %whole, ptr @watch.units, 0
  %p2 = insertvalue %phase %p0, ptr %watch, 2
  store %phase %p2, ptr %watched
  %pool.slot = getelementptr %watch, ptr %watch, i32 0, i32 1
  %pool = load ptr, ptr %pool.slot
  %launch = load ptr, ptr %pool
  call void %launch(ptr %pool, ptr %watched, ptr %local)
  ret void
}

; Clearing the flag takes far longer than reading it.
define internal void @watch.units(ptr %buffers, ptr %watch, ptr %scratch, ptr %local, i64 %begin, i64 %end) nounwind {
entry:
  %before = call i32 @fetestexcept(i32 $overflow)
  %stale = icmp ne i32 %before, 0
  br i1 %stale, label %clear, label %run
clear:
  call i32 @feclearexcept(i32 $overflow)
  br label %run
run:
  %whole = load %watch, ptr %watch
  %byte = extractvalue %watch %whole, 2
  %phase = extractvalue %watch %whole, 3
  %given = load %phase, ptr %phase
  %function = extractvalue %phase %given, 0
  %sizes = extractvalue %phase %given, 2
  call void %function(ptr %buffers, ptr %sizes, ptr %scratch, ptr %local, i64 %begin, i64 %end)
  %after = call i32 @fetestexcept(i32 $overflow)
  %overflowed = icmp ne i32 %after, 0
  br i1 %overflowed, label %report, label %done
report:
  store atomic i8 1, ptr %byte monotonic, align 1
  ; An idle lane may have met leftovers in local memory. They must not raise a false alarm in the next call too.
  %local.bytes = extractvalue %phase %given, 6
  call void @llvm.memset.p0.i64(ptr %local, i8 0, i64 %local.bytes, i1 false)
  br label %done
done:
  ret void
}

@exports = constant ptr @watch.run
