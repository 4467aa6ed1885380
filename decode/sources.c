/* The table of all that a recording can hold. */
#include "decode/decoder.h"

static const struct {
    const char *name;
    enum recording_content content;
    const struct protocol *protocol;
} sources[] = {
    [SOURCE_NONE] = {"none", CONTENT_NONE, NULL},
    [SOURCE_PT] = {"pt", CONTENT_BRANCHES, &pt_protocol},
    [SOURCE_CORESIGHT] = {"coresight", CONTENT_BRANCHES, &coresight_protocol},
    [SOURCE_SAMPLE] = {"sample", CONTENT_SAMPLES, NULL},
    [SOURCE_GO_TRACE] = {"gotrace", CONTENT_GO_EVENTS, NULL},
};

const char *trace_source_name(enum trace_source source)
{
    return sources[source].name;
}

enum recording_content recording_content(const struct recording *recording)
{
    return sources[recording->source].content;
}

const struct protocol *trace_source_protocol(enum trace_source source)
{
    return sources[source].protocol;
}
