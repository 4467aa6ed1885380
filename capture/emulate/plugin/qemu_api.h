/* The few functions of QEMU's plugin interface that we call. Debian ships no header for it. */
#ifndef CAPTURE_EMULATE_PLUGIN_QEMU_API_H
#define CAPTURE_EMULATE_PLUGIN_QEMU_API_H

#include <stddef.h>
#include <stdint.h>

#define PLUGIN_EXPORT __attribute__((visibility("default")))

struct qemu_block;
struct qemu_instruction;

/* The start of what QEMU tells a plugin about itself. */
struct qemu_info {
    const char *target_name;
};

enum {
    QEMU_CALLBACK_READS_REGISTERS = 1
};

PLUGIN_EXPORT int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int count,
                                      char **settings);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
                                           void (*translated)(uint64_t id, struct qemu_block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_block *block,
                                          void (*began)(unsigned vcpu, void *context), int flags,
                                          void *context);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id,
                                          void (*called)(uint64_t id, unsigned vcpu, int64_t number,
                                                         uint64_t, uint64_t, uint64_t, uint64_t,
                                                         uint64_t, uint64_t, uint64_t, uint64_t));
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id,
                                              void (*returned)(uint64_t id, unsigned vcpu,
                                                               int64_t number, int64_t result));
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_instruction *instruction,
                                            void (*began)(unsigned vcpu, void *context), int flags,
                                            void *context);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*exits)(uint64_t id, void *context),
                                    void *context);
void qemu_plugin_outs(const char *text);
size_t qemu_plugin_tb_n_insns(const struct qemu_block *block);
struct qemu_instruction *qemu_plugin_tb_get_insn(const struct qemu_block *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_instruction *instruction);
void *qemu_plugin_insn_haddr(const struct qemu_instruction *instruction);
size_t qemu_plugin_insn_size(const struct qemu_instruction *instruction);
uint64_t qemu_plugin_start_code(void);

#endif
