/* Reads the records that the kernel writes for the recorder's events. */
#ifndef CAPTURE_SYSTEM_KERNEL_RECORD_H
#define CAPTURE_SYSTEM_KERNEL_RECORD_H

#include "capture/perfdata/writer.h"

/* Every event has these, so that all records start or end alike. */
#define COMMON_SAMPLE_FIELDS                                                                       \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

struct kernel_record {
    uint32_t type;
    uint16_t misc;
    struct perf_origin origin;
    uint64_t address;    /* of a sample */
    struct cursor body;  /* a sample's further fields, or what comes before another's trailer */
    struct cursor whole; /* with the header */
};

/* Steps over one record. Returns false at the end. */
bool kernel_record_next(struct cursor *records, struct kernel_record *record);
/* How many records a LOST record stands for; 0 for any other. */
uint64_t kernel_record_lost(const struct kernel_record *record);
/* Appends a record that is no sample, as the kernel would write it. */
void kernel_record_append(struct buffer *records, uint32_t type, const struct perf_origin *origin,
                          struct cursor body);

#endif
