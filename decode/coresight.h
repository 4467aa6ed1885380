/* The inputs that hold Arm CoreSight trace. Opening one sets the recording's `coresight`, `source`,
 * `clock` and, unless it is known, `machine`. */
#ifndef DECODE_CORESIGHT_H
#define DECODE_CORESIGHT_H

#include "base/json.h"
#include "decode/recording.h"

/* Whether `path` is a snapshot folder, or the snapshot.ini of one. */
bool coresight_is_snapshot(const char *path);
/* `recording` needs only its name and an empty `processes`. The snapshot's memory dumps are added
 * to that, but for the addresses that --image has taken: add those first. */
bool coresight_open_snapshot(struct recording *recording, const char *path,
                             const struct input_options *options, struct warnings *warnings,
                             struct error *error);

/* Whether `bytes` is memory as text: a hex dump, Intel HEX or S-records. */
bool coresight_is_text_dump(struct cursor bytes);
/* Whether a file that is no container is a raw dump, as bytes or as text: the
 * options say so, or it holds CoreSight's synchronisation. Rule out raw PT first. */
bool coresight_is_dump(struct cursor bytes, const struct input_options *options);
/* `bytes` must last as long as the recording. It decodes a little to choose registers, so
 * recording_space must already answer with the --image files. */
bool coresight_open_dump(struct recording *recording, struct cursor bytes,
                         const struct input_options *options, struct warnings *warnings,
                         struct error *error);

/* A record of a cs_etm perf.data. */
struct coresight_record {
    uint32_t type;         /* PERF_USER_AUXTRACE_INFO, PERF_RECORD_AUX or _AUX_OUTPUT_HW_ID */
    struct cursor body;    /* what follows the 8-byte header; it is not kept */
    int32_t pid, tid, cpu; /* from the sample ID; -1 if unknown */
    uint64_t time;         /* 0 if unknown */
};

/* Give it every record of those three types, in the file's order. It ignores an AUXTRACE_INFO of
 * another kind, and all that comes before CoreSight's; `recording->coresight` then stays NULL. */
bool coresight_add_record(struct recording *recording, const struct coresight_record *record,
                          struct error *error);
/* Call it last, if `recording->coresight` is set: `streams` must hold a chunk for each AUXTRACE
 * payload with its `aux_offset`, and `conversion` must be filled. A recording with no trace in it
 * opens; planning its spans fails. */
bool coresight_open_perf(struct recording *recording, const struct input_options *options,
                         struct warnings *warnings, struct error *error);

/* The perf time at which the kernel collected a buffer, or 0 if it is not known. */
uint64_t coresight_collection_time(const struct recording *recording, uint32_t buffer);

/* Takes NULL. */
void coresight_close(struct coresight *coresight);

/* For `info`: the trace units and what each wrote, as lines of text, or as the key "trace_units"
 * of an open object. */
void coresight_describe(const struct recording *recording, struct buffer *out);
void coresight_describe_json(const struct recording *recording, struct json *json);

struct coresight_packet {
    uint32_t trace_id;
    uint64_t offset;  /* in that source's own bytes, without frames */
    const char *kind; /* such as "I_ATOM_F3", to count by */
    const char *text; /* the whole packet, on one line */
};

/* For `dump --packets` and `info --packets`: visits the packets of each source in turn, until
 * `visit` returns false. The strings last for the visit. */
bool coresight_each_packet(const struct recording *recording,
                           bool (*visit)(void *context, const struct coresight_packet *packet),
                           void *context, struct error *error);

/* For `pack`: the files that a snapshot or --etm was read from, snapshot.ini first. */
const char *const *coresight_files(const struct recording *recording, size_t *count);

#endif
