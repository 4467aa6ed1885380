#include "decode/spans.h"

#include "base/memory.h"

struct spans *spans_new(const struct decoder_options *options, struct workers *workers,
                        const struct span_list *known, struct warnings *warnings,
                        struct error *error)
{
    const struct protocol *protocol = protocol_of(options->recording, error);
    struct span_list list = {0};
    if (!protocol || (!known && !protocol->plan(options, &list, warnings, error))) {
        vector_free(&list.spans);
        return NULL;
    }
    list.is_counted |= options->recording->clock >= TRACE_CLOCK_CYCLES;
    if (known) {
        list.is_counted = known->is_counted;
        list.is_measured = known->is_measured;
        VECTOR_EACH (span, &known->spans)
            vector_push(&list.spans, *span);
    }
    struct spans *spans = xmalloc(sizeof *spans);
    *spans = (struct spans){list, workers, *options, protocol,
                            xcalloc(workers_count(workers), sizeof *spans->decoders)};
    return spans;
}

void spans_free_decoders(struct spans *spans)
{
    for (unsigned i = 0; i < workers_count(spans->workers); i++) {
        if (spans->decoders[i])
            spans->protocol->decoder_free(spans->decoders[i]);
        spans->decoders[i] = NULL;
    }
}

void spans_free(struct spans *spans)
{
    if (!spans)
        return;
    spans_free_decoders(spans);
    vector_free(&spans->list.spans);
    free(spans->decoders);
    free(spans);
}

uint64_t spans_decode(struct spans *spans, unsigned worker, size_t index, struct flow_buffer *out)
{
    void **decoder = &spans->decoders[worker];
    if (!*decoder)
        *decoder = spans->protocol->decoder_new(&spans->options);
    uint64_t clamped = spans->protocol->decode(*decoder, &spans->list.spans.items[index], out);
    out->drain(out);
    return clamped;
}
