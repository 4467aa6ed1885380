/* Runs firmware under qemu-system-arm, which models no trace unit. Its log says what the core did,
 * and its GDB server stops the core at a fault or a trigger. QEMU's clock counts instructions, so
 * every run is the same. */
#include "capture/emulate/board/history.h"

#include "base/files/path_search.h"
#include "base/memory.h"
#include "capture/emulate/board/qemu_log.h"
#include "capture/emulate/qemu.h"
#include "capture/target/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    POLL_MILLISECONDS = 50,
    EXIT_MILLISECONDS = 5000,
    STACKED_PC = 24,
    USES_PROCESS_STACK = 4, /* in EXC_RETURN */
};

struct emulation {
    const struct board_options *options;
    struct board_capture *capture;
    const struct image *firmware;
    uint32_t task_pointer;
    struct vector_table vectors;
    struct trampoline trampoline;
    struct address_list triggers;
    pid_t child;
    struct remote remote;
    struct qemu_log log;
    struct board_wait wait;
};

static void run_qemu(const struct board_options *options, const char *qemu, const char *plugin,
                     int socket, int log)
{
    /* Ctrl-C is ours to handle, and QEMU must not outlive us. */
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGTTOU, SIG_IGN);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(log, STDERR_FILENO);
    struct buffer plugin_option = {0};
    for (; *plugin; plugin++)
        buffer_printf(&plugin_option, *plugin == ',' ? ",%c" : "%c", *plugin);
    const char *const settings[][2] = {
        {"-M", options->machine},
        {"-kernel", options->firmware},
        {"-display", "none"},
        {"-monitor", "none"},
        {"-nic", "none"},
        {"-icount", "shift=5,sleep=off"},
        {"-chardev", "file,id=uart,path=/dev/stdout,append=on"},
        {"-serial", "chardev:uart"},
        {"-chardev", "file,id=host,path=/dev/stdout,append=on"},
        {"-semihosting-config", "enable=on,target=native,chardev=host"},
        {"-chardev", xasprintf("socket,id=gdb,fd=%d", dup(socket))},
        {"-gdb", "chardev:gdb"},
        {"-plugin", buffer_string(&plugin_option)},
        {"-d", "int,plugin,trace:" TRAMPOLINE_EVENT},
        {"-no-reboot", "-S"},
    };
    const char *arguments[2 + 2 * COUNT_OF(settings)] = {qemu};
    memcpy(arguments + 1, settings, sizeof settings);
    execv(qemu, (char *const *)arguments);
    _exit(127);
}

static bool start(struct emulation *emulation, struct error *error)
{
    const char *name = emulation->options->qemu ? emulation->options->qemu : "qemu-system-arm";
    char *qemu = path_search(name),
         *plugin = qemu ? qemu_find_plugin("backtrail-board.so", error) : NULL;
    if (!qemu) {
        error_format(error, "cannot find %s", name);
        error_add_hint(error,
                       "install the package qemu-system-arm, or name a QEMU with --qemu PATH");
    }
    int sockets[2], log[2];
    if (plugin && (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0 ||
                   pipe2(log, O_CLOEXEC) != 0 || (emulation->child = fork()) < 0)) {
        error_format(error, "cannot start %s: %s", qemu, strerror(errno));
    } else if (plugin) {
        if (!emulation->child)
            run_qemu(emulation->options, qemu, plugin, sockets[1], log[1]);
        close(sockets[1]);
        close(log[1]);
        emulation->log.descriptor = log[0];
        fcntl(log[0], F_SETFL, O_NONBLOCK);
        signal(SIGPIPE, SIG_IGN);
        remote_open(&emulation->remote, sockets[0], "QEMU");
    }
    free(qemu);
    free(plugin);
    return emulation->child > 0;
}

static void read_log_to_end(struct qemu_log *log)
{
    struct pollfd pipe = {log->descriptor, .events = POLLIN};
    while (!log->has_ended && poll(&pipe, 1, EXIT_MILLISECONDS) > 0)
        qemu_log_read(log);
}

static bool prepare(struct emulation *emulation, struct error *error)
{
    const struct board_options *options = emulation->options;
    struct remote *remote = &emulation->remote;
    uint32_t first = remote_register(remote, REMOTE_PC);
    if (remote->has_failed) {
        read_log_to_end(&emulation->log);
        error_format(error, "QEMU cannot run %s on the board %s: %s", options->firmware,
                     options->machine, emulation->log.complaint);
        return error_hint(error,
                          "'qemu-system-arm -M help' lists the boards; choose one with a Cortex-M");
    }
    if (first != emulation->vectors.handlers[CORTEX_M_RESET] ||
        !trampoline_install(&emulation->trampoline, remote, emulation->firmware,
                            &emulation->vectors, emulation->task_pointer)) {
        error_format(
            error,
            "%s does not fit the memory of the board %s: its vector table is at 0x%08" PRIx64,
            options->firmware, options->machine, emulation->vectors.address);
        return error_hint(error, "link it for that board, or choose another with --board");
    }
    for (unsigned i = CORTEX_M_HARD_FAULT; cortex_m_is_fault(i); i++)
        if (emulation->vectors.handlers[i])
            remote_ask(remote, "Z1,%x,2", emulation->vectors.handlers[i]);
    VECTOR_EACH (address, &emulation->triggers.addresses)
        remote_ask(remote, "Z1,%" PRIx64 ",2", *address);
    return true;
}

/* Returns false at the end of the program, or of QEMU. */
static bool run_until_stop(struct emulation *emulation, const char *how)
{
    struct remote *remote = &emulation->remote;
    struct board_capture *capture = emulation->capture;
    struct pollfd inputs[] = {{remote->link.in, .events = POLLIN},
                              {emulation->log.descriptor, .events = POLLIN}};
    remote_resume(remote, how);
    while (!remote_has_stopped(remote, 0)) {
        poll(inputs, COUNT_OF(inputs), POLL_MILLISECONDS);
        /* Each line is a write, so waking for every one would take most of the time. */
        if (qemu_log_read(&emulation->log))
            usleep(500);
        if (capture->ending)
            continue;
        capture->ending =
            emulation->log.has_failed ? BOARD_HALTED : board_wait_check(&emulation->wait);
        if (capture->ending)
            remote_interrupt(remote);
    }
    while (qemu_log_read(&emulation->log))
        continue;
    return !remote->has_failed && *buffer_string(&remote->reply) == 'T';
}

/* A fault's frame may lie where reading it would fault again, so it is read from outside. */
static void read_fault(struct emulation *emulation, uint32_t task)
{
    struct remote *remote = &emulation->remote;
    emulation->capture->ending = BOARD_FAULTED;
    emulation->capture->fault = remote_fault_registers(remote);
    char *step = xasprintf("s%x", emulation->trampoline.stack_reader | 1);
    run_until_stop(emulation, step);
    free(step);
    uint32_t resume,
        frame = remote_register(
            remote, remote_register(remote, REMOTE_LR) & USES_PROCESS_STACK ? 0 : REMOTE_SP);
    remote_try_word(remote, frame + STACKED_PC, &resume);
    qemu_log_complete_entry(&emulation->log, resume);
    qemu_log_complete_entry(&emulation->log, task);
}

static struct step run_to_end(struct emulation *emulation)
{
    struct remote *remote = &emulation->remote;
    struct board_capture *capture = emulation->capture;
    struct step end = {.kind = STEP_END};
    emulation->wait = board_wait_begin(emulation->options, NULL);
    if (!run_until_stop(emulation, "c")) {
        const char *reply = buffer_string(&remote->reply);
        capture->ending = BOARD_EXITED;
        capture->exit_code = *reply == 'W' ? (int)strtol(reply + 1, NULL, 16) : 0;
        return end;
    }
    end.address = remote_register(remote, REMOTE_PC);
    if (emulation->task_pointer)
        remote_try_word(remote, emulation->task_pointer, &end.task);
    VECTOR_EACH (address, &emulation->triggers.addresses)
        capture->ending = *address == end.address ? BOARD_TRIGGERED : capture->ending;
    unsigned exception = remote_exception(remote);
    if (cortex_m_is_fault(exception) && end.address == emulation->vectors.handlers[exception])
        read_fault(emulation, end.task);
    if (trampoline_holds(&emulation->trampoline, end.address))
        end.address = emulation->vectors.handlers[exception];
    capture->ending = capture->ending ? capture->ending : BOARD_HALTED;
    return end;
}

bool history_record(struct spool *steps, const struct board_options *options,
                    const struct image *firmware, uint32_t task_pointer,
                    struct board_capture *capture, struct warnings *warnings, struct error *error)
{
    struct emulation emulation = {options, capture, firmware, .task_pointer = task_pointer};
    emulation.log =
        (struct qemu_log){-1, steps, &emulation.vectors, &emulation.trampoline, .error = error};
    if (!vector_table_find(firmware, 0, &emulation.vectors)) {
        error_format(error, "%s has no vector table", options->firmware);
        return error_hint(error, "--board runs firmware for a Cortex-M");
    }
    bool has_run = (!options->trigger ||
                    locate_in_image(firmware, options->trigger, &emulation.triggers, error)) &&
                   start(&emulation, error) && prepare(&emulation, error);
    struct step end = has_run ? run_to_end(&emulation) : (struct step){.kind = STEP_END};
    if (emulation.child > 0) {
        /* The plugin writes its last run as QEMU exits. */
        remote_resume(&emulation.remote, "k");
        read_log_to_end(&emulation.log);
        kill(emulation.child, SIGKILL);
        waitpid(emulation.child, NULL, 0);
        remote_close(&emulation.remote);
    }
    if (has_run && *emulation.log.complaint)
        warnings_add(warnings, NULL, "%s", emulation.log.complaint);
    qemu_log_finish(&emulation.log, end);
    vector_free(&emulation.triggers.addresses);
    return has_run && !emulation.log.has_failed;
}
