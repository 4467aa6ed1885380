/* Finds QEMU, the plugin and the command, and runs them. */
#ifndef CAPTURE_EMULATE_QEMU_H
#define CAPTURE_EMULATE_QEMU_H

#include "capture/emulate/journal.h"
#include "capture/emulate/qemu_exec.h"

struct qemu {
    char *path, *plugin;
    char *command_file;
    struct exec_target target;
    enum machine machine;
};

/* Finds `command` as a shell would, and a QEMU for it that takes plugins. `chosen` names one, or is
 * NULL. Free `qemu` even after a failure. */
bool qemu_find(struct qemu *qemu, const char *command, const char *chosen, struct error *error);
void qemu_free(struct qemu *qemu);
/* The path of one of our plugins, which the caller frees; or NULL. */
char *qemu_find_plugin(const char *name, struct error *error);

struct qemu_run {
    char *const *arguments;
    uint64_t duration;           /* nanoseconds, after which the command is stopped; or 0 */
    void (*poll)(void *context); /* called each millisecond */
    void *context;
    int wait_status; /* the result; 0 if `duration` stopped it */
};

/* Runs the command to its end. It gets the signals that would have ended this process, which
 * afterwards ignores SIGINT, SIGTERM and SIGHUP. */
bool qemu_run(const struct qemu *qemu, struct journal *journal, struct qemu_run *run,
              struct error *error);

#endif
