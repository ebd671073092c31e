/* Calls one kernel through the real launcher, as XLA does, with a pool of threads that have small stacks.
 *
 * usage: harness KERNEL SOURCES FILE...
 * Each file is mapped as one buffer: first the sources, then the results. A result that is named like the first
 * source is that buffer. kernels.h has the table of handlers, and the offsets of the FFI's fields.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels.h"

#define FIELD(type, base, offset) (*(type *)((char *)(base) + (offset)))
#define WORDS 32

static pthread_t start(void *(*function)(void *), void *argument) {
  pthread_attr_t attributes;
  pthread_t thread;
  if (pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, 128 << 10) ||
      pthread_create(&thread, &attributes, function, argument))
    abort();
  return thread;
}

static void *schedule(void **arguments) {
  pthread_detach(start(arguments[3], arguments[4]));
  return NULL;
}

static void *count_threads(void **arguments) {
  *(int64_t *)arguments[3] = 3;
  return NULL;
}

static void *map(const char *path) {
  int file = open(path, O_RDWR);
  off_t size = lseek(file, 0, SEEK_END);
  void *data = size ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : NULL;
  if (data == MAP_FAILED) abort();
  return data;
}

int main(int argc, char **argv) {
  static size_t api[WORDS] = {sizeof api}, frame[WORDS] = {sizeof frame};
  int sources = atoi(argv[2]), count = argc - 3;
  void **buffers = calloc(count, sizeof *buffers), *error;
  for (int i = 0; i < count; i++) {
    buffers[i] = i && !strcmp(argv[3 + i], argv[3]) ? buffers[0] : calloc(WORDS, sizeof(size_t));
    if (!FIELD(void *, buffers[i], Buffer_data)) FIELD(void *, buffers[i], Buffer_data) = map(argv[3 + i]);
  }
  FIELD(void *, api, Api_XLA_FFI_Error_Create) = abort;
  FIELD(void *, api, Api_XLA_FFI_ThreadPool_Schedule) = schedule;
  FIELD(void *, api, Api_XLA_FFI_ThreadPool_NumThreads) = count_threads;
  FIELD(void *, frame, CallFrame_api) = api;
  FIELD(int64_t, frame, CallFrame_args_size) = sources;
  FIELD(int64_t, frame, CallFrame_rets_size) = count - sources;
  FIELD(void *, frame, CallFrame_args_args) = buffers;
  FIELD(void *, frame, CallFrame_rets_rets) = buffers + sources;
  pthread_join(start(handlers[atoi(argv[1])], frame), &error);
  return error != NULL;
}
