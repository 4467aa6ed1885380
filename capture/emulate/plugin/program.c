#include "capture/emulate/plugin/program.h"

#include "capture/emulate/plugin/ask.h"
#include "capture/emulate/plugin/guest.h"
#include "capture/emulate/plugin/log.h"
#include "capture/emulate/qemu_exec.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static ElfW(auxv_t) * auxiliary_vector; /* QEMU's own */

/* The C library passes constructors the arguments, which the environment and the vector follow. */
__attribute__((constructor)) static void find_auxiliary_vector(int count, char **arguments)
{
    char **word = arguments + count + 1;
    while (*word++)
        continue;
    auxiliary_vector = (void *)word;
}

/* As for binfmt_misc, QEMU loads the file that AT_EXECFD gives, and closes it. The program still
 * has the name on the command line as its /proc/self/exe. That entry takes the place of AT_FLAGS,
 * which is zero, as an absent entry is. */
static bool load_instead(int descriptor)
{
    for (ElfW(auxv_t) *entry = auxiliary_vector; entry->a_type != AT_NULL; entry++) {
        if (entry->a_type == AT_FLAGS && !entry->a_un.a_val) {
            /* Some QEMUs take descriptor 0 for none. */
            int given = fcntl(descriptor, F_DUPFD_CLOEXEC, 1);
            if (given > 0)
                *entry = (ElfW(auxv_t)){AT_EXECFD, {(unsigned)given}};
            return given > 0;
        }
    }
    return false;
}

static int open_marked_copy(int program)
{
    int marked = journal->wants_marking ? ask_recorder(QUESTION_MARK, program).marked : -1;
    if (marked < 0)
        return -1;
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", journal->recorder, marked);
    int copy = open(path, O_RDONLY | O_CLOEXEC);
    if (copy >= 0 && load_instead(copy))
        return copy;
    if (copy >= 0)
        close(copy);
    journal->troubles |= TROUBLE_NOT_MARKED;
    return -1;
}

/* QEMU loads a position-independent Go program at its link address, which Linux never does, unless
 * something is in the way. */
static void block_link_address(const struct exec_target *target)
{
    uint64_t page = (uint64_t)getpagesize(), obstacle = target->movable_entry / page * page;
    if (obstacle)
        (void)mmap((void *)obstacle, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int program_prepare(const char *file)
{
    struct exec_target target;
    if (!exec_target_find(&target, file))
        return -1;
    memcpy(guest.program, target.program, sizeof guest.program);
    block_link_address(&target);
    int program = open(target.program, O_RDONLY | O_CLOEXEC);
    int copy = open_marked_copy(program);
    if (copy < 0)
        return program;
    close(program);
    return copy;
}
