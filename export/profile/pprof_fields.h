/* The messages of pprof's format. Names and files are numbers in its table of strings. */
#ifndef EXPORT_PROFILE_PPROF_FIELDS_H
#define EXPORT_PROFILE_PPROF_FIELDS_H

#include "export/protobuf.h"

/* Field numbers of perftools.profiles, by message. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_DATE = 9,
    PROFILE_DURATION = 10,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_TYPE = 14,
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3,
    MAPPING_ID = 1,
    MAPPING_HAS_FUNCTIONS = 7,
    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4,
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4,
    FUNCTION_START_LINE = 5,
};

/* A value type, a label and a line are each two numbers, in fields 1 and 2. */
static inline void pprof_put_pair(struct buffer *out, unsigned field, uint64_t first,
                                  uint64_t second)
{
    size_t pair = protobuf_begin(out, field);
    protobuf_number(out, 1, first);
    protobuf_number(out, 2, second);
    protobuf_end(out, pair);
}

/* The only one. It tells pprof not to look for symbols. */
static inline void pprof_put_mapping(struct buffer *out)
{
    size_t mapping = protobuf_begin(out, PROFILE_MAPPING);
    protobuf_number(out, MAPPING_ID, 1);
    protobuf_number(out, MAPPING_HAS_FUNCTIONS, true);
    protobuf_end(out, mapping);
}

static inline void pprof_put_function(struct buffer *out, uint64_t id, uint32_t name, uint32_t file,
                                      uint32_t start_line)
{
    size_t message = protobuf_begin(out, PROFILE_FUNCTION);
    protobuf_number(out, FUNCTION_ID, id);
    protobuf_number(out, FUNCTION_NAME, name);
    protobuf_number(out, FUNCTION_FILE, file);
    protobuf_number(out, FUNCTION_START_LINE, start_line);
    protobuf_end(out, message);
}

static inline void pprof_put_location(struct buffer *out, uint64_t id, uint64_t function,
                                      uint32_t line)
{
    size_t message = protobuf_begin(out, PROFILE_LOCATION);
    protobuf_number(out, LOCATION_ID, id);
    protobuf_number(out, LOCATION_MAPPING, 1);
    pprof_put_pair(out, LOCATION_LINE, function, line);
    protobuf_end(out, message);
}

#endif
