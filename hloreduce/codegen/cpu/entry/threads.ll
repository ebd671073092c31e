; Sharing phases out among the threads of a pool.

; @run.shared; `i64 (context)`, which counts the pool's threads; `i1 (context, task, data)`, which has one of them run
; `task(data)` and says whether it will; and the context.
%pool = type {ptr, ptr, ptr, ptr}

; A phase in progress. It lives on the heap and counts its holders, because a helper may start after the call has
; returned; such a helper finds no task left, and so never follows the pointers. From the third cache line on there is
; one for each worker, with the next task of that worker's share. A worker that has done its own goes on to the others'.
;            phase, tasks, workers, workers that joined, tasks done, holders
%job = type {%phase, i64, i64, i64, i64, i64}

declare ptr @calloc(i64, i64)
declare i32 @sched_yield()

define internal void @release(ptr %job) nounwind {
  %holders = getelementptr %job, ptr %job, i32 0, i32 5
  %before = atomicrmw sub ptr %holders, i64 1 acq_rel
  %last = icmp eq i64 %before, 1
  br i1 %last, label %free, label %done
free:
  call void @free(ptr %job)
  br label %done
done:
  ret void
}

; Returns how many tasks it did.
define internal i64 @work(ptr %job, ptr %local, i64 %worker) nounwind {
entry:
  %fixed = load {%phase, i64, i64}, ptr %job
  %units = extractvalue {%phase, i64, i64} %fixed, 0, 4
  %grain = extractvalue {%phase, i64, i64} %fixed, 0, 5
  %tasks = extractvalue {%phase, i64, i64} %fixed, 1
  %workers = extractvalue {%phase, i64, i64} %fixed, 2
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
  %counter = getelementptr [64 x i8], ptr %job, i64 %owner.next, i64 64
  br label %claim
claim:
  %count = phi i64 [%count.before, %share], [%count.next, %run]
  %taken = atomicrmw add ptr %counter, i64 1 monotonic
  %task = add i64 %first, %taken
  %claimed = icmp ult i64 %task, %stop
  br i1 %claimed, label %run, label %exhausted
run:
  %begin = mul i64 %task, %grain
  %beyond = add i64 %begin, %grain
  %end = call i64 @llvm.umin.i64(i64 %beyond, i64 %units)
  call void @run.units(ptr %job, ptr %local, i64 %begin, i64 %end)
  %count.next = add i64 %count, 1
  br label %claim
exhausted:
  %visited.next = add i64 %visited, 1
  %more = icmp ult i64 %visited.next, %workers
  br i1 %more, label %share, label %done
done:
  ret i64 %count
}

; A helper that gets no memory leaves its share to the others. It gives its memory back before the call can return.
define internal void @help(ptr %job) nounwind {
entry:
  %phase = load %phase, ptr %job
  %bytes = extractvalue %phase %phase, 6
  %block = call ptr @take.block(i64 %bytes)
  %unable = icmp eq ptr %block, null
  br i1 %unable, label %leave, label %join
join:
  %joined = getelementptr %job, ptr %job, i32 0, i32 3
  %worker = atomicrmw add ptr %joined, i64 1 monotonic
  %local = call ptr @block.start(ptr %block)
  %count = call i64 @work(ptr %job, ptr %local, i64 %worker)
  call void @give.block(ptr %block)
  %done = getelementptr %job, ptr %job, i32 0, i32 4
  %before = atomicrmw add ptr %done, i64 %count release
  br label %leave
leave:
  call void @release(ptr %job)
  ret void
}

; The caller may be a thread of the pool, so it works too, and waits only for tasks that a helper has begun.
define internal void @run.shared(ptr %pool, ptr %phase, ptr %local) nounwind {
entry:
  %whole = load %phase, ptr %phase
  %units = extractvalue %phase %whole, 4
  %grain = extractvalue %phase %whole, 5
  %small = icmp ule i64 %units, %grain
  br i1 %small, label %alone, label %count
count:
  %offers = load %pool, ptr %pool
  %count.threads = extractvalue %pool %offers, 1
  %schedule = extractvalue %pool %offers, 2
  %context = extractvalue %pool %offers, 3
  %threads = call i64 %count.threads(ptr %context)
  %last.unit = sub i64 %units, 1
  %last.task = udiv i64 %last.unit, %grain
  %tasks = add i64 %last.task, 1
  %workers = call i64 @llvm.umin.i64(i64 %threads, i64 %tasks)
  %single = icmp ule i64 %workers, 1
  br i1 %single, label %alone, label %allocate
allocate:
  %lines = add i64 %workers, 2
  %job = call ptr @calloc(i64 %lines, i64 64)
  %failed = icmp eq ptr %job, null
  br i1 %failed, label %alone, label %fill
fill:
  %j0 = insertvalue %job {%phase poison, i64 0, i64 0, i64 1, i64 0, i64 0}, %phase %whole, 0
  %j1 = insertvalue %job %j0, i64 %tasks, 1
  %j2 = insertvalue %job %j1, i64 %workers, 2
  %j5 = insertvalue %job %j2, i64 %workers, 5
  store %job %j5, ptr %job
  br label %invite
invite:
  %invited = phi i64 [1, %fill], [%invited.next, %next]
  %coming = call i1 %schedule(ptr %context, ptr @help, ptr %job)
  br i1 %coming, label %next, label %refused
refused:
  call void @release(ptr %job)
  br label %next
next:
  %invited.next = add i64 %invited, 1
  %more = icmp ult i64 %invited.next, %workers
  br i1 %more, label %invite, label %join
join:
  %own = call i64 @work(ptr %job, ptr %local, i64 0)
  %others = sub i64 %tasks, %own
  %done.slot = getelementptr %job, ptr %job, i32 0, i32 4
  br label %wait
wait:
  %spins = phi i64 [0, %join], [%spins.next, %spin], [0, %yield]
  %done = load atomic i64, ptr %done.slot acquire, align 8
  %finished = icmp eq i64 %done, %others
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
  call void @run.alone(ptr %pool, ptr %phase, ptr %local)
  ret void
}

; Calls a plan's `run` with scratch memory and a pool. False, with nothing run, if there is no such memory.
define internal i1 @call(ptr %run, ptr %buffers, ptr %sizes, i64 %bytes, ptr %threads, ptr %schedule, ptr %context) nounwind {
entry:
  %pool = alloca %pool
  %block = call ptr @take.block(i64 %bytes)
  %able = icmp ne ptr %block, null
  br i1 %able, label %start, label %done
start:
  %p1 = insertvalue %pool {ptr @run.shared, ptr null, ptr null, ptr null}, ptr %threads, 1
  %p2 = insertvalue %pool %p1, ptr %schedule, 2
  %p3 = insertvalue %pool %p2, ptr %context, 3
  store %pool %p3, ptr %pool
  %scratch = call ptr @block.start(ptr %block)
  call void %run(ptr %buffers, ptr %sizes, ptr %scratch, ptr %pool)
  call void @give.block(ptr %block)
  br label %done
done:
  ret i1 %able
}
