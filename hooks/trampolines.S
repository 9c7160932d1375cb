// Functions that ask a router which function should answer, and jump there with the arguments and the return
// address untouched. glibc finds the scope of RTLD_NEXT, and dlopen's search path, from the return address, so
// a call would make them relative to this library. A thunk does not even know its function's arguments.
//
// A router gets the first three arguments, the return address, and the number of the thunk.
//
// The exports of table.def are here too. UCX overwrites the start of a driver function with a jump, and runs the
// instructions that it replaces elsewhere. It knows only a few, and gives up its registration cache on any other,
// a landing pad included. So whatever stands for a driver function begins with MOVABLE_START.

#include "hooks/thunk_count.h"

#if defined(__x86_64__)

        .macro  LANDING_PAD
        endbr64
        .endm

        .macro  MOVABLE_START
        .rept   3
        mov     $0, %eax
        .endr
        .endm

        .macro  GO_TO target
        jmp     \target
        .endm

        .macro  SET_NUMBER number
        mov     $\number, %r11d
        .endm

        .macro  ROUTE router
        .irp    register, rdi, rsi, rdx, rcx, r8, r9
        push    %\register
        .cfi_adjust_cfa_offset 8
        .endr
        sub     $136, %rsp
        .cfi_adjust_cfa_offset 136
        .irp    n, 0, 1, 2, 3, 4, 5, 6, 7
        movups  %xmm\n, 16 * \n(%rsp)
        .endr
        mov     184(%rsp), %rcx
        mov     %r11d, %r8d
        call    \router
        .irp    n, 0, 1, 2, 3, 4, 5, 6, 7
        movups  16 * \n(%rsp), %xmm\n
        .endr
        add     $136, %rsp
        .cfi_adjust_cfa_offset -136
        .irp    register, r9, r8, rcx, rdx, rsi, rdi
        pop     %\register
        .cfi_adjust_cfa_offset -8
        .endr
        jmp     *%rax
        .endm

#elif defined(__aarch64__)

        .macro  LANDING_PAD
        hint    #34 // bti c
        .endm

        .macro  MOVABLE_START
        .rept   4
        mov     x9, #0
        .endr
        .endm

        .macro  GO_TO target
        b       \target
        .endm

        .macro  SET_NUMBER number
        mov     w17, #\number
        .endm

        .macro  ARGUMENTS move
        \move   x0, x1, [sp, #16]
        \move   x2, x3, [sp, #32]
        \move   x4, x5, [sp, #48]
        \move   x6, x7, [sp, #64]
        \move   d0, d1, [sp, #80]
        \move   d2, d3, [sp, #96]
        \move   d4, d5, [sp, #112]
        \move   d6, d7, [sp, #128]
        .endm

        .macro  ROUTE router
        stp     x29, x30, [sp, #-144]!
        .cfi_adjust_cfa_offset 144
        .cfi_offset x29, -144
        .cfi_offset x30, -136
        mov     x29, sp
        ARGUMENTS stp
        mov     x3, x30
        mov     w4, w17
        bl      \router
        mov     x16, x0
        ARGUMENTS ldp
        ldp     x29, x30, [sp], #144
        .cfi_adjust_cfa_offset -144
        .cfi_restore x29
        .cfi_restore x30
        br      x16
        .endm

#else
#error "hbmshim supports x86-64 and AArch64"
#endif

        .macro  TRAMPOLINE name, router
        .globl  \name
        .type   \name, %function
        .p2align 4
\name:
        .cfi_startproc
        LANDING_PAD
        ROUTE   \router
        .cfi_endproc
        .size   \name, . - \name
        .endm

        .macro  EXPORT name
        .globl  \name
        .type   \name, %function
        .p2align 5
\name:
        .cfi_startproc
        MOVABLE_START
        GO_TO   hbmshim_hook_\name
        .cfi_endproc
        .size   \name, . - \name
        .endm

        .text
#define HOOK(symbol, arity, handler) EXPORT symbol;
#include "hooks/table.def"

        TRAMPOLINE dlsym, hbmshim_route_dlsym
        TRAMPOLINE _hbmshim_dlopen, hbmshim_route_dlopen
        TRAMPOLINE _hbmshim_dlmopen, hbmshim_route_dlmopen

// A program's calls name one of glibc's versions. A reference without one is another wrapper's to its own
// definition, and must not come here: Nsight Compute finds its library by the address of its dlopen.
#if defined(__x86_64__)
        .symver _hbmshim_dlopen, dlopen@GLIBC_2.2.5
        .symver _hbmshim_dlmopen, dlmopen@GLIBC_2.3.4
#else
        .symver _hbmshim_dlopen, dlopen@GLIBC_2.17
        .symver _hbmshim_dlmopen, dlmopen@GLIBC_2.17
#endif
        .symver _hbmshim_dlopen, dlopen@GLIBC_2.34
        .symver _hbmshim_dlmopen, dlmopen@GLIBC_2.34

        .globl  hbmshim_thunks
        .hidden hbmshim_thunks
        .type   hbmshim_thunks, %function
        .balign HBMSHIM_THUNK_BYTES
hbmshim_thunks:
        .cfi_startproc
        .set    .Lnumber, 0
        .rept   HBMSHIM_THUNK_COUNT
        .balign HBMSHIM_THUNK_BYTES
        MOVABLE_START
        SET_NUMBER .Lnumber
        GO_TO   .Lany_thunk
        .set    .Lnumber, .Lnumber + 1
        .endr
.Lany_thunk:
        ROUTE   hbmshim_route_thunk
        .cfi_endproc
        .size   hbmshim_thunks, . - hbmshim_thunks

        .section .note.GNU-stack, "", %progbits
