; Blocks of scratch memory. A stack would be too small for them. Each thread keeps one of up to 1 MB between calls, so
; that an ordinary call allocates nothing, and a larger one is freed at once. A block starts with its size.

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)

@empty.block = internal constant i64 0

; One more than the key of each thread's block, or 0 before the first use.
@stored.key = internal global i64 0

; The key, or -1 if the system has none left.
define internal i64 @block.key() nounwind {
entry:
  %slot = alloca i64
  br label %find
find:
  %stored = load atomic i64, ptr @stored.key acquire, align 8
  %first = icmp eq i64 %stored, 0
  br i1 %first, label %create, label %done
create:
  store i64 0, ptr %slot
  %status = call i32 @pthread_key_create(ptr %slot, ptr @free)
  %refused = icmp ne i32 %status, 0
  br i1 %refused, label %done, label %publish
publish:
  %created = load i64, ptr %slot
  %mine = add i64 %created, 1
  %race = cmpxchg ptr @stored.key, i64 0, i64 %mine acq_rel acquire
  br label %find
done:
  %key = sub i64 %stored, 1
  ret i64 %key
}

; A block with room for so many bytes, or null. The thread lets go of its own while that is in use, because a pool may
; run a task on the very thread that schedules it.
define internal ptr @take.block(i64 %bytes) nounwind {
entry:
  %none = icmp eq i64 %bytes, 0
  br i1 %none, label %unused, label %find
unused:
  ret ptr @empty.block
find:
  %key = call i64 @block.key()
  %keyless = icmp slt i64 %key, 0
  br i1 %keyless, label %allocate, label %get
get:
  %kept = call ptr @pthread_getspecific(i64 %key)
  %missing = icmp eq ptr %kept, null
  br i1 %missing, label %allocate, label %measure
measure:
  %size = load i64, ptr %kept
  %fits = icmp uge i64 %size, %bytes
  br i1 %fits, label %reuse, label %allocate
reuse:
  %status = call i32 @pthread_setspecific(i64 %key, ptr null)
  ret ptr %kept
allocate:
  %padded = add i64 %bytes, 128
  %new = call ptr @malloc(i64 %padded)
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %done, label %label
label:
  store i64 %bytes, ptr %new
  br label %done
done:
  ret ptr %new
}

define internal ptr @block.start(ptr %block) nounwind {
  %after = getelementptr i64, ptr %block, i64 1
  %start = call ptr @next.line(ptr %after)
  ret ptr %start
}

define internal void @give.block(ptr %block) nounwind {
entry:
  %size = load i64, ptr %block
  %none = icmp eq i64 %size, 0
  br i1 %none, label %done, label %measure
measure:
  %key = call i64 @block.key()
  %keyless = icmp slt i64 %key, 0
  %large = icmp ugt i64 %size, 1048576
  %drops = or i1 %keyless, %large
  br i1 %drops, label %free, label %keep
keep:
  %old = call ptr @pthread_getspecific(i64 %key)
  %status = call i32 @pthread_setspecific(i64 %key, ptr %block)
  %lost = icmp ne i32 %status, 0
  %other = select i1 %lost, ptr %block, ptr %old
  br label %free
free:
  %spare = phi ptr [%block, %measure], [%other, %keep]
  call void @free(ptr %spare)
  br label %done
done:
  ret void
}
