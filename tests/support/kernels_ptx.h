// The kernels behind kernels.h. Each has a twin for the host in tests/sim/api/launches.cpp.
#pragma once

namespace hbmshim::test {

inline constexpr const char* kKernelsPtx = R"(
.version 7.0
.target sm_75
.address_size 64

.visible .entry fill_words(.param .u64 to, .param .u64 count, .param .u32 value, .param .u32 delay) {
  .reg .pred %done;
  .reg .b32 %block, %blocks, %thread, %threads, %delay, %value;
  .reg .b64 %i, %step, %count, %to, %at;
  .reg .b64 %now, %deadline;
  ld.param.u64 %to, [to];
  ld.param.u64 %count, [count];
  ld.param.u32 %value, [value];
  ld.param.u32 %delay, [delay];
  mov.u64 %now, %globaltimer;
  mad.wide.u32 %deadline, %delay, 1000000, %now;
WAIT:
  mov.u64 %now, %globaltimer;
  setp.ge.u64 %done, %now, %deadline;
  @!%done bra WAIT;
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  cvt.u64.u32 %i, %thread;
  mad.wide.u32 %i, %block, %threads, %i;
  mul.wide.u32 %step, %blocks, %threads;
NEXT:
  setp.ge.u64 %done, %i, %count;
  @%done ret;
  mad.lo.u64 %at, %i, 4, %to;
  st.global.u32 [%at], %value;
  add.u64 %i, %i, %step;
  bra NEXT;
}

.visible .entry add_words(.param .u64 to, .param .u64 from, .param .u64 count, .param .u32 addend) {
  .reg .pred %done;
  .reg .b32 %block, %blocks, %thread, %threads, %word, %value;
  .reg .b64 %i, %step, %count, %to, %from, %at;
  ld.param.u64 %to, [to];
  ld.param.u64 %from, [from];
  ld.param.u64 %count, [count];
  ld.param.u32 %value, [addend];
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  cvt.u64.u32 %i, %thread;
  mad.wide.u32 %i, %block, %threads, %i;
  mul.wide.u32 %step, %blocks, %threads;
NEXT:
  setp.ge.u64 %done, %i, %count;
  @%done ret;
  mad.lo.u64 %at, %i, 4, %from;
  ld.global.u32 %word, [%at];
  add.u32 %word, %word, %value;
  mad.lo.u64 %at, %i, 4, %to;
  st.global.u32 [%at], %word;
  add.u64 %i, %i, %step;
  bra NEXT;
}

.visible .entry check_words(.param .u64 from, .param .u64 count, .param .u32 expected, .param .u64 counter) {
  .reg .pred %done, %differs;
  .reg .b32 %block, %blocks, %thread, %threads, %word, %value;
  .reg .b64 %i, %step, %count, %to, %from, %at;
  ld.param.u64 %from, [from];
  ld.param.u64 %count, [count];
  ld.param.u32 %value, [expected];
  ld.param.u64 %to, [counter];
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  cvt.u64.u32 %i, %thread;
  mad.wide.u32 %i, %block, %threads, %i;
  mul.wide.u32 %step, %blocks, %threads;
NEXT:
  setp.ge.u64 %done, %i, %count;
  @%done ret;
  mad.lo.u64 %at, %i, 4, %from;
  ld.global.u32 %word, [%at];
  setp.ne.u32 %differs, %word, %value;
  @%differs red.global.add.u32 [%to], 1;
  add.u64 %i, %i, %step;
  bra NEXT;
}

.visible .entry spin(.param .u64 flag, .param .u32 timeout) {
  .reg .pred %done;
  .reg .b32 %word, %timeout;
  .reg .b64 %flag, %now, %deadline;
  ld.param.u64 %flag, [flag];
  ld.param.u32 %timeout, [timeout];
  mov.u64 %now, %globaltimer;
  mad.wide.u32 %deadline, %timeout, 1000000, %now;
POLL:
  ld.volatile.global.u32 %word, [%flag];
  setp.ne.u32 %done, %word, 0;
  @%done ret;
  mov.u64 %now, %globaltimer;
  setp.ge.u64 %done, %now, %deadline;
  @!%done bra POLL;
  st.volatile.global.u32 [%flag], 0xdead;
  ret;
}

// The index is a parameter, so that the array cannot be optimised away.
.visible .entry big_stack(.param .u64 to, .param .u32 index) {
  .local .align 4 .b8 stack[16384];
  .reg .pred %done;
  .reg .b32 %word;
  .reg .b64 %to, %stack, %at;
  mov.u64 %stack, stack;
  mov.u32 %word, 0;
NEXT:
  mad.wide.u32 %at, %word, 4, %stack;
  st.local.u32 [%at], %word;
  add.u32 %word, %word, 1;
  setp.ge.u32 %done, %word, 4096;
  @!%done bra NEXT;
  ld.param.u32 %word, [index];
  mad.wide.u32 %at, %word, 4, %stack;
  ld.local.u32 %word, [%at];
  ld.param.u64 %to, [to];
  st.global.u32 [%to], %word;
  ret;
}
)";

}  // namespace hbmshim::test
