#include "base/json.h"
#include "base/memory.h"
#include "export/compare/comparison_output.h"
#include "export/stack_json.h"

static void write_tally(struct json *json, const struct event_tally *tally)
{
    json_number(json, "matched", tally->matched);
    json_number(json, "only_hardware", tally->only_hardware);
    json_number(json, "only_software", tally->only_software);
    json_number(json, "unseen", tally->unseen);
}

static void write_join(struct json *json, const struct comparison *comparison)
{
    const struct join *join = comparison->join;
    json_bool(json, "emulated", join->hardware.timeline->recording->emulated);
    json_number(json, "from", comparison->from);
    json_number(json, "until", comparison->until);
    json_begin_object(json, "clock");
    json_bool(json, "fitted", join->clock.is_fitted);
    json_signed(json, "offset", join->clock.offset);
    json_real(json, "drift_ppm", join->clock.drift * 1e6);
    json_number(json, "blur", join->blur);
    json_end_object(json);
    json_begin_object(json, "threads");
    json_bool(json, "same_ids", join->has_same_tids);
    json_number(json, "paired", comparison->paired_threads);
    json_number(json, "unpaired", comparison->unpaired_threads);
    json_end_object(json);
}

static void write_agreement(struct json *json, const struct comparison *comparison)
{
    static const char *const keys[] = {[ASPECT_REASON] = "reasons",
                                       [ASPECT_IDENTITY] = "identity",
                                       [ASPECT_GUESS] = "guessed_identity",
                                       [ASPECT_STACK] = "stacks"};
    for (enum aspect aspect = 0; aspect < ASPECTS; aspect++) {
        json_begin_object(json, keys[aspect]);
        json_number(json, "compared", comparison->aspects[aspect].compared);
        json_number(json, "agreed", comparison->aspects[aspect].agreed);
        json_end_object(json);
    }
    json_begin_object(json, "timestamps");
    json_number(json, "p50", histogram_percentile(&comparison->distances, 50));
    json_number(json, "p90", histogram_percentile(&comparison->distances, 90));
    json_number(json, "p99", histogram_percentile(&comparison->distances, 99));
    json_number(json, "max", comparison->distances.max);
    json_end_object(json);
}

static void write_work(struct json *json, const struct tracer_work *work)
{
    json_number(json, "calls", work->calls);
    json_number(json, "instructions", work->instructions);
    json_number(json, "time", work->time);
}

static void write_cost(struct json *json, const struct tracer_cost *cost)
{
    json_begin_object(json, "tracer_cost");
    write_work(json, &cost->all);
    json_number(json, "recorded_instructions", cost->recorded_instructions);
    json_begin_object(json, "kinds");
    VECTOR_EACH (work, &cost->kinds) {
        json_begin_object(json, work->kind);
        write_work(json, work);
        json_end_object(json);
    }
    json_end_object(json);
    json_end_object(json);
}

static void write_step(struct json *json, const struct join *join, const struct steps *side,
                       const struct step *step)
{
    bool is_ours = side == &join->hardware;
    const char *key = is_ours ? "hardware" : "software";
    if (!step) {
        json_string(json, key, NULL);
        return;
    }
    json_begin_object(json, key);
    json_number(json, "time", is_ours ? step->time : join_time(join, step->time));
    json_number(json, "thread", steps_track(side, step->thread)->id);
    json_number(json, "goroutine", steps_track(side, step->goroutine)->id);
    json_string(json, "reason", steps_reason(side, step));
    stack_json_write(json, side->timeline, step->stack);
    json_end_object(json);
}

static void write_differences(struct json *json, const struct comparison *comparison, size_t limit)
{
    const struct join *join = comparison->join;
    json_begin_array(json, "first_differences");
    for (size_t i = 0; i < comparison->differences.count && i < limit; i++) {
        const struct difference *it = &comparison->differences.items[i];
        json_begin_object(json, NULL);
        json_string(json, "difference", difference_kind_name(it->kind));
        json_string(json, "kind",
                    step_kind_name((it->hardware ? it->hardware : it->software)->kind));
        write_step(json, join, &join->hardware, it->hardware);
        write_step(json, join, &join->software, it->software);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_times(struct json *json, const uint64_t *times)
{
    for (enum activity state = ACTIVITY_RUNNING; state <= ACTIVITY_WAITING; state++)
        json_number(json, goroutine_state_name(state), times[state]);
}

static void write_goroutine(struct json *json, const char *key, const struct steps *steps,
                            const struct goroutine_difference *difference, enum side side)
{
    const struct track *track = steps_track(steps, difference->tracks[side]);
    if (!difference->tracks[side] && difference->tracks[!side]) {
        json_string(json, key, NULL);
        return;
    }
    json_begin_object(json, key);
    if (difference->tracks[side]) {
        json_number(json, "goroutine", track->id);
        json_string(json, "start", string_table_text(&steps->timeline->strings, track->name));
    }
    write_times(json, difference->times[side]);
    json_end_object(json);
}

static void write_goroutines(struct json *json, const struct comparison *comparison, size_t limit)
{
    const struct goroutine_comparison *goroutines = &comparison->goroutines;
    json_begin_object(json, "goroutines");
    write_tally(json, &(struct event_tally){goroutines->matched, goroutines->only_hardware,
                                            goroutines->only_software, goroutines->unseen});
    json_number(json, "other_start", goroutines->other_start);
    json_real(json, "percent_different", goroutine_comparison_set_percent(goroutines));
    json_end_object(json);

    json_begin_object(json, "state_times");
    for (enum side side = 0; side < SIDES; side++) {
        json_begin_object(json, side == SIDE_HARDWARE ? "hardware" : "software");
        write_times(json, goroutines->times[side]);
        json_end_object(json);
    }
    json_number(json, "misplaced", goroutines->misplaced);
    json_real(json, "percent_different", goroutine_comparison_time_percent(goroutines));
    json_end_object(json);

    json_begin_array(json, "goroutine_differences");
    for (size_t i = 0; i < goroutines->differences.count && i < limit; i++) {
        const struct goroutine_difference *it = &goroutines->differences.items[i];
        json_begin_object(json, NULL);
        json_string(json, "difference", goroutine_difference_name(it->kind));
        json_number(json, "misplaced", it->misplaced);
        write_goroutine(json, "hardware", &comparison->join->hardware, it, SIDE_HARDWARE);
        write_goroutine(json, "software", &comparison->join->software, it, SIDE_SOFTWARE);
        json_end_object(json);
    }
    json_end_array(json);
}

void comparison_write_json(const struct comparison *comparison, size_t limit, double tolerance,
                           struct buffer *out)
{
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    write_tally(&json, &comparison->all);
    json_number(&json, "inferred_wakes", comparison->inferred_wakes);
    json_number(&json, "differences", comparison->difference_count);
    json_real(&json, "percent_different", comparison_percent(comparison));
    json_real(&json, "percent_of_events_different", comparison_event_percent(comparison));
    json_real(&json, "tolerance", tolerance);
    write_join(&json, comparison);
    json_begin_object(&json, "kinds");
    for (enum step_kind kind = 0; kind < STEP_KINDS; kind++) {
        json_begin_object(&json, step_kind_name(kind));
        write_tally(&json, &comparison->kinds[kind]);
        json_end_object(&json);
    }
    json_end_object(&json);
    write_agreement(&json, comparison);
    write_cost(&json, &comparison->cost);
    write_differences(&json, comparison, limit);
    write_goroutines(&json, comparison, limit);
    json_end_object(&json);
}
