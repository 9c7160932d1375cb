// Takes the place of the calls by which libunwind uses a pipe; scripts/libunwind.sh renames them.
//
// libunwind tests whether an address is readable by writing from it to a pipe of its own. A program may close
// that pipe and get its numbers for other files, which libunwind would then read from and write to.

#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int hbmshim_no_pipe(int ends[2], int flags) {
  (void)flags;
  ends[0] = ends[1] = -1;
  return 0;
}

long hbmshim_syscall(long call, long first, long second, long third, long fourth, long fifth, long sixth) {
  if (call != SYS_write) return syscall(call, first, second, third, fourth, fifth, sixth);
  // rt_sigprocmask reads its set of signals before it refuses the unknown operation.
  const long unknown_operation = -1;
  const long set_bytes = 8;
  const long result = syscall(SYS_rt_sigprocmask, unknown_operation, second & -set_bytes, NULL, set_bytes);
  return result != 0 && errno == EINVAL ? 1 : -1;
}

#if defined(__aarch64__)
// There libunwind writes to its pipe with write.
ssize_t hbmshim_write(int descriptor, const void* data, size_t bytes) {
  return descriptor == -1 ? hbmshim_syscall(SYS_write, descriptor, (long)data, 0, 0, 0, 0)
                          : write(descriptor, data, bytes);
}
#endif
