#include "cli/last_resort.h"

#include "base/fatal.h"
#include "base/files/inputs.h"
#include "base/files/temporary.h"
#include "base/memory.h"
#include "cli/command.h"

#include <ctype.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static const int fault_signals[] = {SIGBUS, SIGSEGV};
static struct sigaction earlier_fault_actions[COUNT_OF(fault_signals)];

/* It allocates nothing, since memory may be what ran out. */
static _Noreturn void die(const struct error *error)
{
    /* Every worker may meet the same fault. */
    static atomic_flag is_dying = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&is_dying))
        pause();
    temporary_remove_all();
    char message[sizeof error->message];
    for (size_t i = 0; i < sizeof message; i++)
        message[i] = error->message[i] && iscntrl((unsigned char)error->message[i])
                         ? '?'
                         : error->message[i];
    fprintf(stderr, "backtrail: error: %s\n  hint: %s\n", message, error->hint);
    _exit(EXIT_FAILED);
}

/* Bytes that change after they were checked can break any invariant. */
static void die_of_bug(const struct error *error)
{
    struct error change;
    die(inputs_are_unchanged(&change) ? error : &change);
}

static void die_of_fault(int number, siginfo_t *fault, void *context)
{
    (void)context;
    struct error error;
    if (!inputs_are_unchanged(&error) ||
        (number == SIGBUS && inputs_explain_fault(fault->si_addr, &error)))
        die(&error);
    temporary_remove_all();
    sigaction(number, &earlier_fault_actions[number == SIGSEGV], NULL);
    /* A real fault comes again by itself, and one that was sent does not. */
    if (fault->si_code <= 0)
        raise(number);
}

static void die_of_signal(int number)
{
    temporary_remove_all(); // NOLINT(bugprone-signal-handler): it is written for this
    signal(number, SIG_DFL);
    raise(number);
}

/* A handler, unlike SIG_IGN, does not pass to a recorded command. */
static void let_write_fail(int number)
{
    (void)number;
}

void last_resort_install(void)
{
    fatal_set_handler(die_of_bug);
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (signal(numbers[i], die_of_signal) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
    signal(SIGXFSZ, let_write_fail);
    struct sigaction on_fault = {.sa_sigaction = die_of_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
        sigaction(fault_signals[i], &on_fault, &earlier_fault_actions[i]);
}
