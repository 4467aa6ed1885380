/* The table of all that a recording can hold. */
#include "decode/decoder.h"

static const struct {
    const char *name, *title;
    enum recording_content content;
    const struct protocol *protocol;
} sources[] = {
    [SOURCE_NONE] = {"none", "no trace", CONTENT_NONE, NULL},
    [SOURCE_PT] = {"pt", "Intel PT", CONTENT_BRANCHES, &pt_protocol},
    [SOURCE_CORESIGHT] = {"coresight", "CoreSight", CONTENT_BRANCHES, &coresight_protocol},
    [SOURCE_SAMPLE] = {"sample", "samples", CONTENT_SAMPLES, NULL},
    [SOURCE_GO_TRACE] = {"gotrace", "Go trace", CONTENT_GO_EVENTS, NULL},
    [SOURCE_MTB] = {"mtb", "MTB", CONTENT_BRANCHES, &mtb_protocol},
    [SOURCE_ITM] = {"itm", "ITM", CONTENT_ITM_EVENTS, NULL},
};

const char *trace_source_title(enum trace_source source)
{
    return sources[source].title;
}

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
