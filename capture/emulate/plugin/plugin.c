/* The QEMU plugin: logs each block that a program runs, with its system calls and signals. */
#include "capture/emulate/plugin/go_truth.h"
#include "capture/emulate/plugin/log.h"
#include "capture/emulate/plugin/maps.h"
#include "capture/emulate/plugin/program.h"
#include "capture/emulate/plugin/qemu_api.h"
#include "capture/emulate/plugin/signals.h"
#include "capture/emulate/plugin/version.h"
#include "capture/emulate/qemu_exec.h"

#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

struct block {
    uint64_t address;
    uint32_t number;
    enum go_probe probe;
};

static struct qemu_tools tools;
static const char *program_file; /* as it was named to exec */
static int program_descriptor;   /* open until the first block */
static _Atomic uint32_t last_creator;
static bool has_begun, has_registers;
static _Thread_local uint64_t syscall_arguments[5];

/* The first interface gives no registers, and later ones give them slowly. But translated code
 * keeps the address of the CPU state in one host register, so this passes that on. */
void block_began(unsigned vcpu, void *context);
void block_began_with(unsigned vcpu, const struct block *block, const uint64_t *registers);
#if defined(__x86_64__)
#define PASS_REGISTERS "endbr64; mov %rbp, %rdx; jmp block_began_with"
#elif defined(__aarch64__)
#define PASS_REGISTERS "hint 34; mov x2, x19; b block_began_with"
#endif
#ifdef PASS_REGISTERS
__asm__(".pushsection .text; .balign 16; .globl block_began; .hidden block_began\n"
        "block_began: " PASS_REGISTERS "\n.popsection");
#else
void block_began(unsigned vcpu, void *context)
{
    block_began_with(vcpu, context, NULL);
}
#endif

/* Newer QEMUs give the program a vDSO, whose code no decoder could find. Striking it from the
 * auxiliary vector makes the program use system calls. */
static void hide_vdso(uint64_t sp)
{
    uint64_t *word = guest_pointer(sp);
    for (word += 2 + *word; *word++;) /* past the arguments, then the environment */
        continue;
    for (; *word != AT_NULL; word += 2)
        if (*word == AT_SYSINFO_EHDR)
            *word = AT_IGNORE;
}

/* At a program's first block, the CPU state must name that block. */
static bool check_registers(const struct block *block, const uint64_t *registers)
{
    uint64_t pc = 0;
    if (registers)
        guest_read(&pc, (uintptr_t)&registers[guest.machine.running.pc] - guest.base, sizeof pc);
    has_registers = registers && pc == block->address;
    if (has_registers)
        hide_vdso(registers[guest.machine.running.sp]);
    else
        journal->troubles |= TROUBLE_NO_REGISTERS;
    return has_registers;
}

static void start_thread_once(void)
{
    if (!thread_log.number)
        log_start(START_THREAD, last_creator);
}

void block_began_with(unsigned vcpu, const struct block *block, const uint64_t *registers)
{
    (void)vcpu;
    if (!has_registers &&
        (journal->troubles & TROUBLE_NO_REGISTERS || !check_registers(block, registers)))
        return;
    start_thread_once();
    if (signals_is_handler(block->address, registers, &guest.machine.running)) {
        const uint64_t *frame = signals_log_delivery(block->address, registers);
        if (frame)
            go_truth_at_signal(frame);
    }
    log_block(block->number);
    if (block->probe || go_truth_is_waiting)
        go_truth_at_block(block->address, block->probe, registers);
}

static void log_name(const char *name)
{
    struct note_name *note = log_reserve(sizeof *note);
    if (note) {
        snprintf(note->name, sizeof note->name, "%s", name);
        log_commit(&note->note, NOTE_NAME, log_clock());
    }
}

/* The first block is in the program or in its dynamic loader. */
static void begin_program(const struct qemu_instruction *first)
{
    uint64_t address = qemu_plugin_insn_vaddr(first), code_start = qemu_plugin_start_code();
    guest.base = (uintptr_t)qemu_plugin_insn_haddr(first) - address;
    go_truth_prepare(code_start, program_descriptor);
    log_start(START_EXEC, 0);
    const char *slash = strrchr(program_file, '/');
    log_name(slash ? slash + 1 : program_file);
    maps_log_image(code_start, program_descriptor);
    maps_log_image(address, program_descriptor);
    if (program_descriptor >= 0)
        close(program_descriptor);
    has_begun = true;
}

/* Linux has this in the vDSO: mov x8, #139; svc #0. */
static bool is_trampoline(uint64_t address, uint64_t size)
{
    return guest.is_arm64 && size == 8 && guest_word(address) == 0xd4000001d2801168 &&
           !maps_has_file(address);
}

static uint64_t instruction_starts(struct qemu_block *translation, uint64_t address)
{
    uint64_t starts = 0;
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(translation); i++) {
        uint64_t offset = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(translation, i)) - address;
        starts |= offset < 64 ? UINT64_C(1) << offset : 0;
    }
    return starts;
}

static void log_definition(const struct block *block, uint64_t last, size_t last_size,
                           uint64_t starts)
{
    struct note_define *note = log_reserve(sizeof *note);
    if (!note)
        return;
    note->address = block->address;
    note->number = block->number;
    note->starts = starts;
    note->size = (uint16_t)(last + last_size - block->address);
    note->last_size = (uint8_t)(last_size < sizeof note->last ? last_size : sizeof note->last);
    note->is_trampoline = is_trampoline(block->address, note->size);
    guest_read(note->last, last, note->last_size);
    log_commit(&note->note, NOTE_DEFINE, thread_log.time);
}

static void block_translated(uint64_t id, struct qemu_block *translation)
{
    (void)id;
    size_t count = qemu_plugin_tb_n_insns(translation);
    /* QEMU never says when it is done with a block, so this is never freed. */
    struct block *block = count ? malloc(sizeof *block) : NULL;
    if (!block)
        return;
    const struct qemu_instruction *first = qemu_plugin_tb_get_insn(translation, 0);
    const struct qemu_instruction *last = qemu_plugin_tb_get_insn(translation, count - 1);
    if (!has_begun)
        begin_program(first);
    start_thread_once();
    block->address = qemu_plugin_insn_vaddr(first);
    block->number = ++journal->block_count;
    block->probe = go_truth_probe(block->address, qemu_plugin_insn_vaddr(last));
    log_definition(block, qemu_plugin_insn_vaddr(last), qemu_plugin_insn_size(last),
                   instruction_starts(translation, block->address));
    qemu_plugin_register_vcpu_tb_exec_cb(translation, block_began, QEMU_CALLBACK_READS_REGISTERS,
                                         block);
}

/* The host's view of an array of strings that ends with NULL. Returns NULL if an address is bad. */
static char **copy_strings(uint64_t address)
{
    size_t count = 0;
    for (uint64_t item = address; item; count += item != 0)
        if (!guest_read(&item, address + count * sizeof item, sizeof item))
            return NULL;
    char **strings = calloc(count + 1, sizeof *strings);
    for (size_t i = 0; strings && i < count; i++) {
        strings[i] = guest_string(guest_word(address + i * sizeof(uint64_t)));
        if (!strings[i]) {
            free(strings);
            return NULL;
        }
    }
    return strings;
}

/* QEMU would run the new program on the real processor, so this runs it under another QEMU first.
 * If it returns, QEMU makes the call itself, and the program gets the kernel's answer. */
static void follow_exec(uint64_t path_address, uint64_t arguments_address,
                        uint64_t environment_address)
{
    const char *path = guest_string(path_address);
    if (path && strcmp(path, "/proc/self/exe") == 0)
        path = guest.program;
    struct exec_target target;
    if (!path || journal->is_closed || !exec_target_find(&target, path))
        return;
    char **arguments = copy_strings(arguments_address);
    char **environment = copy_strings(environment_address);
    if (arguments && environment) {
        if (target.machine == guest.machine.elf_machine)
            qemu_exec(&tools, &target, arguments, environment);
        journal->troubles |= TROUBLE_EXEC_NOT_FOLLOWED;
    }
    free(arguments);
    free(environment);
}

static void follow_exec_at(int folder, uint64_t path_address, uint64_t arguments_address,
                           uint64_t environment_address)
{
    const char *path = guest_string(path_address);
    if (path && (folder == AT_FDCWD || *path == '/'))
        follow_exec(path_address, arguments_address, environment_address);
    else
        journal->troubles |= TROUBLE_EXEC_NOT_FOLLOWED;
}

static void syscall_began(uint64_t id, unsigned vcpu, int64_t number, uint64_t first,
                          uint64_t second, uint64_t third, uint64_t fourth, uint64_t fifth,
                          uint64_t sixth, uint64_t seventh, uint64_t eighth)
{
    (void)id, (void)vcpu, (void)sixth, (void)seventh, (void)eighth;
    const struct guest_syscalls *calls = &guest.machine.syscalls;
    log_number(NOTE_SYSCALL, log_clock(),
               number == calls->exit ? SYSCALL_EXIT_THREAD : SYSCALL_OTHER);
    syscall_arguments[0] = first;
    syscall_arguments[1] = second;
    syscall_arguments[2] = third;
    syscall_arguments[4] = fifth;
    if (number == calls->sigaction)
        signals_set_action(first, second);
    else if (number == calls->clone || number == calls->clone3)
        last_creator = thread_log.number;
    else if (number == calls->execve)
        follow_exec(first, second, third);
    else if (number == calls->execveat)
        follow_exec_at((int)first, second, third, fourth);
}

static void syscall_returned(uint64_t id, unsigned vcpu, int64_t number, int64_t result)
{
    (void)id, (void)vcpu;
    const struct guest_syscalls *calls = &guest.machine.syscalls;
    const uint64_t *arguments = syscall_arguments;
    if (result < 0)
        return;
    if ((number == calls->mmap || number == calls->mprotect) && arguments[2] & PROT_EXEC) {
        maps_log_range(number == calls->mmap ? (uint64_t)result : arguments[0], arguments[1],
                       arguments[2] & (PROT_READ | PROT_WRITE | PROT_EXEC),
                       number == calls->mmap ? (int)arguments[4] : -1);
    } else if (number == calls->prctl && arguments[0] == PR_SET_NAME) {
        char name[16] = "";
        prctl(PR_GET_NAME, name);
        log_name(name);
    }
}

static void start_forked_child(void)
{
    if (has_begun)
        log_start(START_FORK, thread_log.number);
}

static const char *find_setting(const char *prefix, int count, char **settings)
{
    for (int i = 0; i < count; i++)
        if (strncmp(settings[i], prefix, strlen(prefix)) == 0)
            return strdup(settings[i] + strlen(prefix));
    return NULL;
}

int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int count, char **settings)
{
    tools.qemu = find_setting("qemu=", count, settings);
    tools.plugin = find_setting("plugin=", count, settings);
    tools.journal = find_setting("journal=", count, settings);
    program_file = find_setting("program=", count, settings);
    if (!tools.qemu || !tools.plugin || !tools.journal || !program_file ||
        !guest_choose(info->target_name))
        return -1;
    /* A program that outlives the recording runs on without us. */
    if (!log_attach(tools.journal))
        return 0;
    program_descriptor = program_prepare(program_file);
    pthread_atfork(NULL, NULL, start_forked_child);
    qemu_plugin_register_vcpu_tb_trans_cb(id, block_translated);
    qemu_plugin_register_vcpu_syscall_cb(id, syscall_began);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, syscall_returned);
    return 0;
}
