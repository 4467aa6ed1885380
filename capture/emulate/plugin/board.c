/* The plugin for a whole board. Whenever flow does not go straight on, it writes "@FIRST LAST" to
 * QEMU's log: the instructions that ran in a row. In that log they keep their order with QEMU's own
 * lines about exceptions. */
#include "capture/emulate/plugin/qemu_api.h"
#include "capture/emulate/plugin/version.h"

#include <stdbool.h>
#include <stdio.h>

static uint32_t first, last, next;
static bool has_run;

static void end_run(void)
{
    char line[24];
    snprintf(line, sizeof line, "@%x %x\n", first, last);
    if (has_run)
        qemu_plugin_outs(line);
}

/* The context is the address, and in its low bit whether the instruction is wide. */
static void on_instruction(unsigned vcpu, void *context)
{
    uint32_t address = (uint32_t)(uintptr_t)context & ~1U;
    if (vcpu)
        return;
    if (address != next || !has_run) {
        end_run();
        first = address;
    }
    has_run = true;
    last = address;
    next = address + ((uintptr_t)context & 1 ? 4 : 2);
}

static void on_translation(uint64_t id, struct qemu_block *block)
{
    (void)id;
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
        struct qemu_instruction *instruction = qemu_plugin_tb_get_insn(block, i);
        uintptr_t context =
            qemu_plugin_insn_vaddr(instruction) | (qemu_plugin_insn_size(instruction) == 4);
        qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_instruction, 0, (void *)context);
    }
}

static void on_exit_of_qemu(uint64_t id, void *context)
{
    (void)id, (void)context;
    end_run();
}

int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int count, char **settings)
{
    (void)info, (void)count, (void)settings;
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_atexit_cb(id, on_exit_of_qemu, NULL);
    return 0;
}
