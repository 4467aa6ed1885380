#include "image/isa/syscall_sites.h"

#include "base/memory.h"
#include "image/isa/constants.h"
#include "image/isa/syscalls.h"

/* `int $0x80` has 32-bit numbers even in a 64-bit program. */
static enum machine x86_abi(enum isa isa, struct cursor call)
{
    enum {
        SYSCALL = 0x050f,
        SYSENTER = 0x340f,
        INT_0X80 = 0x80cd
    };
    uint16_t bytes = cursor_u16(&call);
    if (bytes == SYSCALL && isa == ISA_X86_64)
        return MACHINE_X86_64;
    return bytes == INT_0X80 || bytes == SYSENTER || bytes == SYSCALL ? MACHINE_X86
                                                                      : MACHINE_UNKNOWN;
}

static bool read_x86(enum isa isa, struct cursor code, enum machine *abi, uint32_t *number)
{
    enum {
        CALL_SIZE = 2
    };
    struct constants constants;
    if (code.left < CALL_SIZE ||
        !constants_after(isa, cursor_slice(code, 0, code.left - CALL_SIZE), 0, &constants))
        return false;
    *abi = x86_abi(isa, cursor_from(code, code.left - CALL_SIZE));
    *number = (uint32_t)constants.values[0];
    return *abi != MACHINE_UNKNOWN && constants_know(&constants, 0);
}

static bool read_a64(struct cursor code, uint32_t *number)
{
    const uint32_t svc_0 = 0xd4000001;
    struct constants constants;
    if (code.left < sizeof svc_0 ||
        !constants_after(ISA_A64, cursor_slice(code, 0, code.left - sizeof svc_0), 0, &constants))
        return false;
    code = cursor_from(code, code.left - sizeof svc_0);
    *number = (uint32_t)constants.values[8];
    return constants_know(&constants, 8) && cursor_u32(&code) == svc_0;
}

/* 32-bit Arm has too many ways to write r7, so the load must come just before the call. */
static bool read_a32(struct cursor code, uint32_t *number)
{
    const uint32_t svc_0 = 0xef000000, mov_r7 = 0xe3a07000, movw_r7 = 0xe3007000;
    cursor_bytes(&code, code.left - 2 * sizeof(uint32_t));
    uint32_t load = cursor_u32(&code);
    *number = load & 0xfff;
    return cursor_u32(&code) == svc_0 && ((load & ~0xffu) == mov_r7 || (load & ~0xfffu) == movw_r7);
}

static bool read_thumb(struct cursor code, uint32_t *number)
{
    const uint32_t svc_0 = 0xdf00, movs_r7 = 0x2700, mov_w_r7 = 0xf04f0700, movw_r7 = 0xf2400700;
    uint32_t load = 0;
    while (code.left > sizeof(uint16_t)) {
        load = cursor_u16(&code);
        bool is_if_then = load >> 8 == 0xbf && load & 15, is_wide = load >= 0xe800;
        if (is_if_then)
            return false;
        if (is_wide)
            load = load << 16 | cursor_u16(&code);
    }
    *number = (load & 0xff) | (load >> 16 ? load >> 4 & 0x700 : 0);
    return cursor_u16(&code) == svc_0 &&
           ((load & ~0xffu) == movs_r7 || (load & ~0xffu) == mov_w_r7 ||
            (load & ~0x70ffu) == movw_r7);
}

/* `code` ran from its first byte to its last, and ends with the call. Returns false unless it says
 * for certain which one that is, by Linux's conventions. */
static bool syscall_site_read(enum isa isa, struct cursor code, enum machine *abi, uint32_t *number)
{
    *abi = isa == ISA_A64 ? MACHINE_ARM64 : MACHINE_ARM;
    switch (isa) {
    case ISA_X86_32:
    case ISA_X86_64:
        return read_x86(isa, code, abi, number);
    case ISA_A64:
        return read_a64(code, number);
    case ISA_A32:
        return read_a32(code, number);
    case ISA_THUMB:
        return read_thumb(code, number);
    default:
        return false;
    }
}

/* The function of a system call's frame: "[syscall] read", or "[syscall]" if `name` is NULL. */
static uint32_t syscall_function(struct functions *functions, const char *name)
{
    char *text = xasprintf("[syscall]%s%s", name ? " " : "", name ? name : "");
    uint32_t function = functions_of_name(functions, text);
    free(text);
    return function;
}

uint32_t syscall_site_function(struct functions *functions, enum isa isa, struct cursor code)
{
    enum machine abi;
    uint32_t number;
    if (!syscall_site_read(isa, code, &abi, &number))
        return syscall_function(functions, NULL);
    return syscall_function(functions, syscall_name_in(abi, (int32_t)number).text);
}
