/* Writes a perf.data file. Describe the events first, then add records, then finish.
 *
 * The file is created by the first flush, readable by its owner only; an earlier one becomes
 * NAME.old. After each flush it is a whole recording that only lacks its feature sections, so a
 * killed recorder loses nothing that was flushed. It says that it is unfinished until
 * perf_writer_finish. On a full disk, the last records make way for the features, and the file says
 * that it ends early. The first failure sticks, later records are dropped, and perf_writer_finish
 * reports it. Not safe from several threads. */
#ifndef CAPTURE_PERFDATA_WRITER_H
#define CAPTURE_PERFDATA_WRITER_H

#include "base/buffer.h"
#include "base/formats/perf_format.h"
#include "image/image.h"

struct perf_writer;

/* Checks that `path` can be written, keeps other writers from it, and changes nothing yet. */
struct perf_writer *perf_writer_open(const char *path, struct error *error);
/* Keeps them from it after `writer` is gone, until the result is closed. It may be -1. */
int perf_writer_extend_claim(const struct perf_writer *writer);
/* Writes the feature sections and frees `writer`. On failure the file keeps what was flushed. */
bool perf_writer_finish(struct perf_writer *writer, struct error *error);
/* Frees `writer` without flushing. If it never flushed, an earlier file is untouched. Takes NULL.
 */
void perf_writer_discard(struct perf_writer *writer);

/* Happens by itself whenever enough has gathered. */
void perf_writer_flush(struct perf_writer *writer);
/* Flushes, and writes the feature sections too: the file is complete until the next flush. */
void perf_writer_checkpoint(struct perf_writer *writer);
bool perf_writer_has_failed(const struct perf_writer *writer);
/* The size of the file so far, counting what is not yet flushed. */
uint64_t perf_writer_size(const struct perf_writer *writer);

/* Adds a text that every output made from the file repeats. There is room for about ten lines. */
void perf_writer_caveat(struct perf_writer *writer, const char *text);
/* Marks the file as incomplete. `cause` follows "the recording ends early: ". */
void perf_writer_ended_early(struct perf_writer *writer, const char *cause);

/* One opened descriptor of an event. */
struct perf_event_id {
    uint64_t id;
    int32_t index;    /* of the ring that it writes to */
    int32_t cpu, tid; /* -1 for any */
};

/* Adds an event, before any flush. `name` is what perf would call it: "intel_pt//u". */
void perf_writer_event(struct perf_writer *writer, const struct perf_event_attr *attr,
                       const char *name, const struct perf_event_id *ids, size_t count);

/* Adds whole records, as the kernel wrote them. */
void perf_writer_raw(struct perf_writer *writer, const void *records, size_t size);
/* Adds a record that has no sample-id trailer, padded to 8 bytes. */
void perf_writer_user_record(struct perf_writer *writer, enum perf_user_record type,
                             const void *body, size_t size);
/* ID_INDEX, for all events so far. */
void perf_writer_id_index(struct perf_writer *writer);
void perf_writer_time_conversion(struct perf_writer *writer,
                                 const struct time_conversion *conversion);
void perf_writer_auxtrace_info(struct perf_writer *writer, enum perf_auxtrace_kind kind,
                               const uint64_t *words, size_t count);

/* Trace bytes from one AUX ring, in two parts if they wrap. */
struct perf_auxtrace {
    const void *parts[2];
    size_t sizes[2];
    uint64_t offset;    /* of the first byte, counted from the ring's first ever */
    uint64_t reference; /* the hardware counter now */
    int32_t index, cpu, tid;
};

/* Pads the bytes with zeros to a multiple of 8, and lists them in the AUXTRACE feature. */
void perf_writer_auxtrace(struct perf_writer *writer, const struct perf_auxtrace *trace);

/* Whom a made-up record is about, and when. It gets the trailer of the event that has `id`, or of
 * the first event if `id` is 0. */
struct perf_origin {
    int32_t pid, tid, cpu;
    uint64_t time, id;
};

struct perf_mapping {
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode;
    uint32_t protection, flags; /* as for mmap */
    struct build_id build_id;   /* if there is one, it replaces the device and inode */
    bool is_kernel, is_data;
    const char *path;
};

/* Adds a record of the kernel's kind: `body`, padding to 8 bytes, and the trailer. */
void perf_writer_record(struct perf_writer *writer, const struct perf_origin *origin, uint32_t type,
                        uint16_t misc, const void *body, size_t size);
void perf_writer_comm(struct perf_writer *writer, const struct perf_origin *origin,
                      const char *name, bool is_exec);
void perf_writer_mmap(struct perf_writer *writer, const struct perf_origin *origin,
                      const struct perf_mapping *mapping);
/* `type` is PERF_RECORD_FORK or PERF_RECORD_EXIT; `origin` is the thread that begins or ends. */
void perf_writer_task(struct perf_writer *writer, const struct perf_origin *origin, uint32_t type,
                      int32_t parent_pid, int32_t parent_tid);
/* `misc` is 0 for a switch in, or the PERF_RECORD_MISC_SWITCH_OUT flags. */
void perf_writer_switch(struct perf_writer *writer, const struct perf_origin *origin,
                        uint16_t misc);
void perf_writer_itrace_start(struct perf_writer *writer, const struct perf_origin *origin);
void perf_writer_aux(struct perf_writer *writer, const struct perf_origin *origin, uint64_t offset,
                     uint64_t size, uint64_t flags);

/* The contents of a feature section, to append to. Asking for it puts it in the file. The writer
 * fills EVENT_DESC, AUXTRACE and BUILD_ID itself. */
struct buffer *perf_writer_feature(struct perf_writer *writer, enum perf_feature feature);
/* Appends a string in the form that feature sections use. */
void perf_feature_string(struct buffer *section, const char *text);
/* Lists a file in the BUILD_ID feature, once. An empty `id` is ignored. */
void perf_writer_build_id(struct perf_writer *writer, const char *path, const struct build_id *id,
                          bool is_kernel);

#endif
