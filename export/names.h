/* The words that every output uses for tracks, states, gaps and amounts. */
#ifndef EXPORT_NAMES_H
#define EXPORT_NAMES_H

#include "base/text.h"
#include "reconstruct/store/timeline.h"

const char *track_kind_name(enum track_kind kind);
const char *certainty_name(enum certainty certainty);
/* As the JSON report spells it. */
const char *gap_cause_name(enum gap_cause cause);
const char *range_kind_name(enum range_kind kind);
const char *clock_name(enum trace_clock clock);

/* "wal.(*WAL).sync" for Go's "go.etcd.io/etcd/wal.(*WAL).sync". Other names stay whole. */
const char *name_without_import_path(const char *name);
/* The same, unless it is in Go's standard library, whose paths are short. */
const char *name_in_brief(const char *name);

/* These append harmless text (base/text.h). */

/* At most `limit` bytes, with "..." for the rest. */
void name_append(struct buffer *out, const char *name, size_t limit);
/* "G7", or "worker 1234" for a thread. */
void name_append_track_id(struct buffer *out, const struct timeline *timeline, uint32_t track);
/* " main.worker [guessed]" */
void name_append_track_details(struct buffer *out, const struct timeline *timeline, uint32_t track);
/* Both of those. */
void name_append_track(struct buffer *out, const struct timeline *timeline, uint32_t track);
/* "waiting: chan receive". `reason` is a string of the timeline. */
void name_append_activity(struct buffer *out, const struct timeline *timeline,
                          enum activity activity, uint32_t reason);
/* "route=/put, user=7". `labels` is a string of the timeline. */
void name_append_labels(struct buffer *out, const struct timeline *timeline, uint32_t labels);
/* "[gap: overflow]". `description` is a string of the timeline, or 0. */
void name_append_gap(struct buffer *out, const struct timeline *timeline, enum gap_cause cause,
                     uint32_t description);

/* "  main.go:12", or nothing if the frame has no line. */
void name_append_position(struct buffer *out, const struct source_frame *frame);

/* A length of time on the recording's clock: "1.50ms", or a plain count if that is not time. */
struct short_text amount_text(const struct timeline *timeline, uint64_t amount);

/* The same for a function's self or total, which samples can weigh in counts of their event. */
struct short_text cost_text(const struct timeline *timeline, uint64_t cost);
/* "ns", "cycles" or "page-faults" */
const char *cost_unit(const struct timeline *timeline);

/* The width of a column of such lengths, or of counts. */
int amount_width(const struct timeline *timeline, bool is_count);

struct phrase {
    char text[64];
};

/* "1 slice", "1,234 slices" */
struct phrase counted(uint64_t count, const char *noun);

/* Where a function begins; the file is "" if nothing says. */
struct source_frame function_source(const struct function *function);
/* stack_frames for people: inside the runtime, only the frame that the program called. */
size_t stack_frames_in_brief(const struct timeline *timeline, uint32_t stack,
                             struct source_frame *frames, size_t capacity);

enum {
    /* Templates give names of any length; viewers and terminals need a bound. */
    NAME_LIMIT = 4096
};

#endif
