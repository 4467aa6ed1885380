#include "base/memory.h"
#include "export/compare/comparison_output.h"
#include "export/description.h"
#include "export/names.h"

#include <inttypes.h>

enum {
    FRAMES_SHOWN = 8,
    NAME_SHOWN = 100,
};

static void write_heading(const struct comparison *comparison, struct buffer *out)
{
    const struct join *join = comparison->join;
    const struct timeline *timeline = join->hardware.timeline;
    text_append_harmless(out, timeline->recording->name);
    buffer_text(out, " against ");
    text_append_harmless(out, join->go_trace->name);
    buffer_printf(out, ": %s in common, from %s\n",
                  text_duration(comparison->until - comparison->from).text,
                  text_duration(comparison->from - timeline->start).text);
    description_append_caveats(out, timeline);
    int64_t offset = join->clock.offset;
    if (join->clock.is_fitted)
        buffer_printf(out, "\nClocks      fitted: the recording's is %s %s, drifting %+.0f ppm\n",
                      text_duration((uint64_t)imaxabs(offset)).text,
                      offset < 0 ? "behind" : "ahead", join->clock.drift * 1e6);
    else
        buffer_text(out, "\nClocks      both are CLOCK_MONOTONIC\n");
    if (join->blur)
        buffer_printf(out, "%12sthe recording's times are taken as right to within %s\n", "",
                      text_duration(join->blur).text);
    buffer_printf(out, "Threads     %s paired by %s", text_count(comparison->paired_threads).text,
                  join->has_same_tids ? "id" : "what they did");
    if (comparison->unpaired_threads)
        buffer_printf(out, "; %s only in the Go trace",
                      text_count(comparison->unpaired_threads).text);
    buffer_u8(out, '\n');
}

static void write_tally(const char *name, const struct event_tally *tally, struct buffer *out)
{
    buffer_printf(out, "  %-13s %12s %14s %14s %10s\n", name, text_count(tally->matched).text,
                  text_count(tally->only_hardware).text, text_count(tally->only_software).text,
                  text_count(tally->unseen).text);
}

static void write_events(const struct comparison *comparison, struct buffer *out)
{
    buffer_printf(out, "\n%-15s %12s %14s %14s %10s\n", "Events", "matched", "only hardware",
                  "only software", "unseen");
    for (enum step_kind kind = 0; kind < STEP_KINDS; kind++) {
        const struct event_tally *tally = &comparison->kinds[kind];
        if (tally->matched || tally->only_hardware || tally->only_software || tally->unseen)
            write_tally(step_kind_name(kind), tally, out);
    }
    write_tally("all", &comparison->all, out);
    if (comparison->inferred_wakes)
        buffer_printf(out, "  %s matched only by the start that followed\n",
                      counted(comparison->inferred_wakes, "wake").text);
}

static void write_agreement(const struct comparison *comparison, struct buffer *out)
{
    static const char *const titles[] = {[ASPECT_REASON] = "reasons",
                                         [ASPECT_IDENTITY] = "goroutines",
                                         [ASPECT_GUESS] = "guessed ones",
                                         [ASPECT_STACK] = "stacks"};
    buffer_text(out, "\nAgreement of matched events\n");
    for (enum aspect aspect = 0; aspect < ASPECTS; aspect++) {
        const struct agreement *it = &comparison->aspects[aspect];
        /* Rounded down, so that 100% means all. */
        uint64_t share = it->compared ? 10000 * it->agreed / it->compared : 0;
        if (it->compared)
            buffer_printf(out, "  %-13s %3" PRIu64 ".%02" PRIu64 "%%  %s of %s\n", titles[aspect],
                          share / 100, share % 100, text_count(it->agreed).text,
                          text_count(it->compared).text);
    }
    buffer_printf(out, "  %-13s apart by %s (p50), %s (p90), %s (p99), %s at most\n", "timestamps",
                  text_duration(histogram_percentile(&comparison->distances, 50)).text,
                  text_duration(histogram_percentile(&comparison->distances, 90)).text,
                  text_duration(histogram_percentile(&comparison->distances, 99)).text,
                  text_duration(comparison->distances.max).text);
}

static void write_times(const char *side, const uint64_t *times, struct buffer *out)
{
    buffer_printf(out, "  %-13s", side);
    for (enum activity state = ACTIVITY_RUNNING; state <= ACTIVITY_WAITING; state++)
        buffer_printf(out, " %10s", text_duration(times[state]).text);
    buffer_u8(out, '\n');
}

static void write_goroutines(const struct goroutine_comparison *goroutines, struct buffer *out)
{
    struct event_tally tally = {goroutines->matched, goroutines->only_hardware,
                                goroutines->only_software, goroutines->unseen};
    if (!tally.matched && !tally.only_hardware && !tally.only_software)
        return;
    buffer_text(out, "\nGoroutines\n");
    write_tally("all", &tally, out);
    if (goroutines->other_start)
        buffer_printf(out, "  %s with another start function\n",
                      text_count(goroutines->other_start).text);
    buffer_printf(out, "\n%-15s", "Their time");
    for (enum activity state = ACTIVITY_RUNNING; state <= ACTIVITY_WAITING; state++)
        buffer_printf(out, " %10s", goroutine_state_name(state));
    buffer_u8(out, '\n');
    write_times("hardware", goroutines->times[SIDE_HARDWARE], out);
    write_times("software", goroutines->times[SIDE_SOFTWARE], out);
    buffer_printf(out, "  %s in the wrong state\n", text_duration(goroutines->misplaced).text);
}

static void write_goroutine(const struct steps *steps,
                            const struct goroutine_difference *difference, enum side side,
                            struct buffer *out)
{
    uint32_t track = difference->tracks[side];
    buffer_printf(out, "    %s  ", side == SIDE_HARDWARE ? "hardware" : "software");
    if (!track && difference->tracks[!side]) {
        buffer_text(out, "nothing\n");
        return;
    }
    if (track)
        name_append_track(out, steps->timeline, track);
    else
        buffer_text(out, "all that are guessed");
    for (enum activity state = ACTIVITY_RUNNING; state <= ACTIVITY_WAITING; state++)
        buffer_printf(out, "%s %s %s", state == ACTIVITY_RUNNING ? ":" : ",",
                      goroutine_state_name(state),
                      text_duration(difference->times[side][state]).text);
    buffer_u8(out, '\n');
}

static void write_goroutine_differences(const struct comparison *comparison, size_t limit,
                                        struct buffer *out)
{
    static const char *const titles[] = {
        [GOROUTINE_ONLY_HARDWARE] = "only in the branch trace",
        [GOROUTINE_ONLY_SOFTWARE] = "only in the Go trace",
        [GOROUTINE_OTHER_START] = "the start functions differ",
        [GOROUTINE_OTHER_TIMES] = "the times differ",
    };
    for (size_t i = 0; i < comparison->goroutines.differences.count && i < limit; i++) {
        const struct goroutine_difference *it = &comparison->goroutines.differences.items[i];
        buffer_printf(out, "%s  %s", i ? "" : "\nGoroutines that differ\n", titles[it->kind]);
        if (it->misplaced)
            buffer_printf(out, ", by %s", text_duration(it->misplaced).text);
        buffer_u8(out, '\n');
        write_goroutine(&comparison->join->hardware, it, SIDE_HARDWARE, out);
        write_goroutine(&comparison->join->software, it, SIDE_SOFTWARE, out);
    }
}

static void write_work(const struct tracer_work *work, struct buffer *out)
{
    buffer_printf(out, "  %12s %14s %9s %9s %9s  ", text_count(work->calls).text,
                  text_count(work->instructions).text,
                  text_count(work->instructions / work->calls).text, text_duration(work->time).text,
                  text_duration(work->time / work->calls).text);
    text_append_harmless(out, work->kind);
    buffer_u8(out, '\n');
}

static void write_cost(const struct tracer_cost *cost, struct buffer *out)
{
    if (!cost->all.calls || !cost->recorded_instructions)
        return;
    buffer_printf(out, "\nCost of the software tracer: %.1f%% of the instructions recorded\n",
                  100.0 * (double)cost->all.instructions / (double)cost->recorded_instructions);
    buffer_printf(out, "  %12s %14s %9s %9s %9s\n", "calls", "instructions", "each", "time",
                  "each");
    VECTOR_EACH (work, &cost->kinds)
        write_work(work, out);
    write_work(&cost->all, out);
}

static void write_step(const struct join *join, const struct steps *side, const struct step *step,
                       struct buffer *out)
{
    bool is_ours = side == &join->hardware;
    buffer_printf(out, "    %s  ", is_ours ? "hardware" : "software");
    if (!step) {
        buffer_text(out, "nothing\n");
        return;
    }
    uint64_t time = is_ours ? step->time : join_time(join, step->time);
    time -= LESSER(time, join->hardware.timeline->start);
    buffer_printf(out, "%" PRIu64 ".%06" PRIu64 "ms, thread %" PRIu64, time / 1000000,
                  time % 1000000, steps_track(side, step->thread)->id);
    if (step->goroutine) {
        buffer_text(out, ", ");
        name_append_track(out, side->timeline, step->goroutine);
    }
    if (step->reason) {
        buffer_text(out, ": ");
        name_append(out, steps_reason(side, step), NAME_SHOWN);
    }
    buffer_u8(out, '\n');
    struct source_frame frames[FRAMES_SHOWN + 1];
    size_t count = stack_frames(side->timeline, step->stack, frames, COUNT_OF(frames));
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "%16s", "");
        name_append(out, i < FRAMES_SHOWN ? frames[i].function : "...", NAME_SHOWN);
        if (i < FRAMES_SHOWN)
            name_append_position(out, &frames[i]);
        buffer_u8(out, '\n');
    }
}

static void write_differences(const struct comparison *comparison, size_t limit, struct buffer *out)
{
    static const char *const titles[] = {
        [DIFFERENCE_ONLY_HARDWARE] = "only in the branch trace",
        [DIFFERENCE_ONLY_SOFTWARE] = "only in the Go trace",
        [DIFFERENCE_REASON] = "the reasons differ",
        [DIFFERENCE_IDENTITY] = "the goroutines differ",
        [DIFFERENCE_STACK] = "the stacks differ",
    };
    const struct join *join = comparison->join;
    for (size_t i = 0; i < comparison->differences.count && i < limit; i++) {
        const struct difference *it = &comparison->differences.items[i];
        buffer_printf(out, "%s  %s: %s\n", i ? "" : "\nFirst differences\n",
                      step_kind_name((it->hardware ? it->hardware : it->software)->kind),
                      titles[it->kind]);
        write_step(join, &join->hardware, it->hardware, out);
        write_step(join, &join->software, it->software, out);
    }
}

void comparison_write_text(const struct comparison *comparison, size_t limit, double tolerance,
                           struct buffer *out)
{
    write_heading(comparison, out);
    write_events(comparison, out);
    write_agreement(comparison, out);
    write_goroutines(&comparison->goroutines, out);
    write_cost(&comparison->cost, out);
    write_differences(comparison, limit, out);
    write_goroutine_differences(comparison, limit, out);
    buffer_printf(
        out,
        "\n%s, %.3g%% of the events; %.3g%% of the goroutines; %.3g%% of their time: %s the "
        "tolerance of %g%%\n",
        counted(comparison->difference_count, "difference").text,
        comparison_event_percent(comparison),
        goroutine_comparison_set_percent(&comparison->goroutines),
        goroutine_comparison_time_percent(&comparison->goroutines),
        comparison_percent(comparison) > tolerance ? "beyond" : "within", tolerance);
}
