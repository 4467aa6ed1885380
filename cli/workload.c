#include "cli/workload.h"

#include <link.h>
#include <string.h>

/* No compiler may merge, inline or clone the workload, or leave out its frames. */
#ifdef __clang__
#define WORKLOAD __attribute__((noinline, optnone, no_sanitize("address", "undefined"))) static
#else
#define WORKLOAD __attribute__((noipa, optimize("O0"), no_sanitize("address", "undefined"))) static
#endif

enum {
    ROUNDS = 100,
    MAX_DEPTH = 8,
    MAX_CALLS = 1 + ROUNDS * (2 << MAX_DEPTH),
    PHASE_ITERATIONS = 30000000,
};

/* The workload keeps its own account of its calls. */
static struct {
    struct workload_call calls[MAX_CALLS];
    size_t count;
    uint32_t random;
    unsigned iterations; /* that each call lingers for, to be sampled */
    void *volatile frame;
} account;

#define NOTE_CALL(step, depth)                                                                     \
    do {                                                                                           \
        account.calls[account.count++] = (struct workload_call){step, (uint8_t)(depth)};           \
        account.random = account.random * 1664525 + 1013904223;                                    \
        for (unsigned i = 0; i <= account.iterations; i++)                                         \
            account.frame = __builtin_frame_address(0);                                            \
    } while (0)

WORKLOAD void left(unsigned depth);
WORKLOAD void right(unsigned depth);
WORKLOAD void leaf(unsigned depth);

static void (*const choices[])(unsigned) = {left, right, left, leaf};

WORKLOAD void leaf(unsigned depth)
{
    NOTE_CALL(STEP_LEAF, depth);
}

WORKLOAD void left(unsigned depth)
{
    NOTE_CALL(STEP_LEFT, depth);
    if (depth < MAX_DEPTH && !account.iterations)
        choices[account.random >> 30](depth + 1);
    leaf(depth + 1);
}

WORKLOAD void right(unsigned depth)
{
    NOTE_CALL(STEP_RIGHT, depth);
    for (unsigned i = 0; i < 2 && depth < MAX_DEPTH && !account.iterations; i++)
        choices[account.random >> 30](depth + 1);
}

WORKLOAD void root(unsigned rounds)
{
    NOTE_CALL(STEP_ROOT, 0);
    for (unsigned i = 0; i < rounds; i++) {
        left(1);
        right(1);
    }
}

bool workload_run(const char *name)
{
    bool is_for_samples = strcmp(name, "phases") == 0;
    if (!is_for_samples && strcmp(name, "calls") != 0)
        return false;
    account.count = account.random = 0;
    account.iterations = is_for_samples ? PHASE_ITERATIONS : 0;
    root(is_for_samples ? 1 : ROUNDS);
    return true;
}

const struct workload_call *workload_calls(size_t *count)
{
    *count = account.count;
    return account.calls;
}

static int take_program_bias(struct dl_phdr_info *object, size_t size, void *bias)
{
    (void)size;
    *(uintptr_t *)bias = object->dlpi_addr;
    return 1;
}

uint64_t workload_address(enum workload_step step)
{
    static void (*const functions[])(unsigned) = {
        [STEP_ROOT] = root, [STEP_LEFT] = left, [STEP_RIGHT] = right, [STEP_LEAF] = leaf};
    uintptr_t bias = 0;
    dl_iterate_phdr(take_program_bias, &bias);
    return (uintptr_t)functions[step] - bias;
}
