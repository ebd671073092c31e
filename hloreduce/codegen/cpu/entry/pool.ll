; The threads of direct calls. Each starts when a task first needs it, and sleeps while there is none.

;             lock, condition, workers with the caller, threads started, the latest task that waits
%team = type {[16 x i64], [16 x i64], i64, i64, ptr}
;             the task before, function, argument
%task = type {ptr, ptr, ptr}

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)

; A pool is never freed. Null stands for the calling thread alone.
define internal ptr @new.pool(i64 %workers) nounwind {
entry:
  %end = getelementptr %team, ptr null, i64 1
  %bytes = ptrtoint ptr %end to i64
  %pool = call ptr @calloc(i64 1, i64 %bytes)
  %failed = icmp eq ptr %pool, null
  br i1 %failed, label %done, label %fill
fill:
  %condition = getelementptr %team, ptr %pool, i32 0, i32 1
  %workers.slot = getelementptr %team, ptr %pool, i32 0, i32 2
  call i32 @pthread_mutex_init(ptr %pool, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  store i64 %workers, ptr %workers.slot
  br label %done
done:
  ret ptr %pool
}

define internal i64 @pool.workers(ptr %pool) nounwind {
entry:
  %none = icmp eq ptr %pool, null
  br i1 %none, label %alone, label %read
alone:
  ret i64 1
read:
  %slot = getelementptr %team, ptr %pool, i32 0, i32 2
  %workers = load i64, ptr %slot
  ret i64 %workers
}

define internal ptr @pool.serve(ptr %pool) nounwind {
entry:
  %condition = getelementptr %team, ptr %pool, i32 0, i32 1
  %latest.slot = getelementptr %team, ptr %pool, i32 0, i32 4
  br label %lock
lock:
  call i32 @pthread_mutex_lock(ptr %pool)
  br label %look
look:
  %latest = load ptr, ptr %latest.slot
  %none = icmp eq ptr %latest, null
  br i1 %none, label %sleep, label %take
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %pool)
  br label %look
take:
  %taken = load %task, ptr %latest
  %before = extractvalue %task %taken, 0
  %function = extractvalue %task %taken, 1
  %argument = extractvalue %task %taken, 2
  store ptr %before, ptr %latest.slot
  call i32 @pthread_mutex_unlock(ptr %pool)
  call void @free(ptr %latest)
  call void %function(ptr %argument)
  br label %lock
}

; Has a thread of the pool call the function. False if none can.
define internal i1 @pool.schedule(ptr %pool, ptr %function, ptr %argument) nounwind {
entry:
  %thread = alloca i64
  %condition = getelementptr %team, ptr %pool, i32 0, i32 1
  %started.slot = getelementptr %team, ptr %pool, i32 0, i32 3
  %latest.slot = getelementptr %team, ptr %pool, i32 0, i32 4
  %workers = call i64 @pool.workers(ptr %pool)
  call i32 @pthread_mutex_lock(ptr %pool)
  %started = load i64, ptr %started.slot
  %one.more = add i64 %started, 1
  %lacks = icmp ult i64 %one.more, %workers
  br i1 %lacks, label %start, label %check
start:
  %status = call i32 @pthread_create(ptr %thread, ptr null, ptr @pool.serve, ptr %pool)
  %worked = icmp eq i32 %status, 0
  %now = select i1 %worked, i64 %one.more, i64 %started
  store i64 %now, ptr %started.slot
  br label %check
check:
  %threads = phi i64 [%started, %entry], [%now, %start]
  %nobody = icmp eq i64 %threads, 0
  br i1 %nobody, label %refuse, label %allocate
allocate:
  %new = call ptr @malloc(i64 24)
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %refuse, label %enter
enter:
  %before = load ptr, ptr %latest.slot
  %t0 = insertvalue %task zeroinitializer, ptr %before, 0
  %t1 = insertvalue %task %t0, ptr %function, 1
  %t2 = insertvalue %task %t1, ptr %argument, 2
  store %task %t2, ptr %new
  store ptr %new, ptr %latest.slot
  call i32 @pthread_mutex_unlock(ptr %pool)
  call i32 @pthread_cond_signal(ptr %condition)
  ret i1 true
refuse:
  call i32 @pthread_mutex_unlock(ptr %pool)
  ret i1 false
}
