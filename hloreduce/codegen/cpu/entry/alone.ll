; Running a phase on the calling thread. Each name has a dot, so that it can be no C function's.

; Its function, the buffers, sizes and scratch that the function takes, its units, how many of them make a task, the
; bytes of local memory that a thread needs, and whether subnormals are flushed.
%phase = type {ptr, ptr, ptr, ptr, i64, i64, i64, i64}

@no.pool = internal constant ptr @run.alone

define internal void @run.units(ptr %phase, ptr %local, i64 %begin, i64 %end) nounwind {
  %whole = load %phase, ptr %phase
  %function = extractvalue %phase %whole, 0
  %buffers = extractvalue %phase %whole, 1
  %sizes = extractvalue %phase %whole, 2
  %scratch = extractvalue %phase %whole, 3
  %flushes = extractvalue %phase %whole, 7
  %mode = call i64 @choose.subnormals(i64 %flushes)
  call void %function(ptr %buffers, ptr %sizes, ptr %scratch, ptr %local, i64 %begin, i64 %end)
  call void @set.float.mode(i64 %mode)
  ret void
}

define internal void @run.alone(ptr %pool, ptr %phase, ptr %local) nounwind {
  %whole = load %phase, ptr %phase
  %units = extractvalue %phase %whole, 4
  call void @run.units(ptr %phase, ptr %local, i64 0, i64 %units)
  ret void
}

; The first border of a cache line from this address on.
define internal ptr @next.line(ptr %address) nounwind {
  %inside = getelementptr i8, ptr %address, i64 63
  %aligned = call ptr @llvm.ptrmask.p0.i64(ptr %inside, i64 -64)
  ret ptr %aligned
}
