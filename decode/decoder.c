#include "decode/decoder.h"

const struct protocol *protocol_of(const struct recording *recording, struct error *error)
{
    const struct protocol *protocol = trace_source_protocol(recording->source);
    if (protocol)
        return protocol;
    error_format(error, "%s holds no branch trace", recording->name);
    error_add_hint(error, "record with 'backtrail record', or 'perf record -e intel_pt//u'");
    error_add_hint(error, "'backtrail info' shows what it does hold");
    return NULL;
}
