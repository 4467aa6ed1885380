#include "reconstruct/diagnose.h"

#include "base/memory.h"
#include "base/text.h"
#include "decode/itm.h"
#include "image/jit/jit_file.h"
#include "image/search/code_files.h"
#include "reconstruct/stacks/call_stack.h"

enum {
    MAX_DESCRIBED = 12,
    /* The right code mismatches only where it was patched. The wrong code does so every few
     * branches. */
    WRONG_CODE_MIN_BREAKS = 3,
    WRONG_CODE_INSTRUCTIONS_PER_BREAK = 5000,
};

struct described_gap {
    const char *text;
    uint64_t count;
};

static int by_count(const void *left, const void *right)
{
    const struct described_gap *a = left, *b = right;
    return a->count != b->count ? COMPARE(b->count, a->count) : strcmp(a->text, b->text);
}

static const char *hint_for(const struct recording *recording, const char *description)
{
    if (strstr(description, NO_FILE_PROBLEM) || strstr(description, "part of /tmp/perf-"))
        return JIT_CODE_HINT;
    if (text_starts_with(description, "no code"))
        return recording->perfdata ? "pass --symfs DIR or --image FILE, or run 'backtrail pack' on "
                                     "the machine that recorded this"
                                   : "pass the code with --image FILE[@ADDRESS]";
    if (strstr(description, "overflow"))
        return "record less: coarser timing, user space only, or an address filter";
    if (strstr(description, "lost"))
        return "if the file is whole, record with a larger buffer";
    return NULL;
}

static void warn_of_wrong_code(struct timeline *timeline, const struct totals *totals,
                               const char *description, struct warnings *warnings)
{
    const struct recording *recording = timeline->recording;
    const char *hint =
        recording->mtb
            ? "pass the very build that ran with --image, and the buffer's --write-pointer"
        : recording->source == SOURCE_CORESIGHT
            ? "pass the very build that ran with --image, at its load address\n"
              "if the firmware is right, suspect the trace unit's registers (--etm, --core)"
            : "pass the very build that ran with --symfs DIR or --image FILE[@ADDRESS]";
    warnings_add(warnings, hint,
                 "THE CODE IS PROBABLY WRONG: flow broke %s times in %s instructions; %s",
                 text_count(totals->gaps[GAP_MISMATCH]).text, text_count(totals->instructions).text,
                 description);
    timeline_add_caveat(timeline, "the code is probably wrong: the trace keeps breaking in it");
}

void diagnose_flow(struct timeline *timeline, const struct totals *totals,
                   struct warnings *warnings)
{
    VECTOR(struct described_gap) gaps = {0};
    for (uint32_t id = 0; id < totals->functions.count; id++)
        if (totals->functions.items[id].gaps)
            vector_push(&gaps, (struct described_gap){functions_get(timeline->functions, id)->name,
                                                      totals->functions.items[id].gaps});
    vector_sort(&gaps, by_count);

    const char *misfit = NULL, *last_hint = NULL;
    for (size_t i = 0; i < gaps.count; i++) {
        const struct described_gap *gap = &gaps.items[i];
        const char *hint = hint_for(timeline->recording, gap->text);
        if (!misfit && strstr(gap->text, "does not fit"))
            misfit = gap->text;
        if (i < MAX_DESCRIBED)
            warnings_add(warnings, hint == last_hint ? NULL : hint, "%s: %s gap%s", gap->text,
                         text_count(gap->count).text, gap->count == 1 ? "" : "s");
        last_hint = hint;
    }
    if (gaps.count > MAX_DESCRIBED)
        warnings_add(warnings, "'backtrail info' lists the code that is missing",
                     "gaps of %zu more kinds", gaps.count - MAX_DESCRIBED);
    vector_free(&gaps);

    if (totals->too_deep)
        warnings_add(warnings, "'backtrail report' shows which functions recurse",
                     "a stack is more than %s calls deep: %s deeper calls each took their "
                     "caller's place",
                     text_count(CALL_STACK_MAX_DEPTH).text, text_count(totals->too_deep).text);

    uint64_t breaks = totals->gaps[GAP_MISMATCH];
    if (breaks >= WRONG_CODE_MIN_BREAKS &&
        totals->instructions / breaks < WRONG_CODE_INSTRUCTIONS_PER_BREAK)
        warn_of_wrong_code(timeline, totals, misfit ? misfit : "the trace does not fit it",
                           warnings);
}

void diagnose_recording(struct timeline *timeline)
{
    const struct recording *recording = timeline->recording;
    if (recording->emulated)
        timeline_add_caveat(timeline, "emulated: times are those of QEMU, not of hardware");
    if (recording->clock == TRACE_CLOCK_INSTRUCTIONS)
        timeline_add_caveat(timeline, "synthetic clock: the trace has no time, so an instruction "
                                      "is shown as a nanosecond");
    else if (recording->source == SOURCE_ITM && !recording->itm->has_timestamps)
        timeline_add_caveat(timeline, recording->itm->has_samples
                                          ? "synthetic clock: the trace has no timestamps, so a PC "
                                            "sample is shown as a nanosecond"
                                          : "synthetic clock: the trace has no timestamps, so an "
                                            "event is shown as a nanosecond");
    else if (recording->clock != TRACE_CLOCK_NS)
        timeline_add_caveat(
            timeline, recording->clock == TRACE_CLOCK_TICKS
                          ? "synthetic clock: a tick is shown as a nanosecond (see --clock-hz)"
                          : "synthetic clock: a cycle is shown as a nanosecond (see --clock-hz)");
}
