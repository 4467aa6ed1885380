/* load NAME COMMAND...: runs the command while the kernel holds a BPF program of that name. The
 * program does nothing, and is attached to nothing. */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                    {.code = BPF_JMP | BPF_EXIT}};
    union bpf_attr attr;
    memset(&attr, 0, sizeof attr);
    attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    attr.insn_cnt = 2;
    attr.insns = (uintptr_t)code;
    attr.license = (uintptr_t) "GPL";
    if (argc < 3)
        return 2;
    snprintf(attr.prog_name, sizeof attr.prog_name, "%s", argv[1]);
    /* The copy stays open across exec. */
    if (dup((int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof attr)) < 0)
        return 3;
    execvp(argv[2], argv + 2);
    return 1;
}
