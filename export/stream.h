/* Compresses and writes an output in chunks, on other threads if there may be any. The bytes are
 * the same for any number of threads. */
#ifndef EXPORT_STREAM_H
#define EXPORT_STREAM_H

#include "base/files/output.h"
#include "base/workers.h"

enum stream_encoding {
    STREAM_PLAIN,
    STREAM_GZIP,
    STREAM_PERFETTO, /* each chunk is whole packets, and becomes one compressed packet */
};

struct stream {
    struct buffer chunk; /* append here */
    uint64_t size;       /* of the file, once the stream is closed */
    struct stream_queue *queue;
};

void stream_open(struct stream *stream, struct output *output, enum stream_encoding encoding,
                 struct workers *workers);
/* Hands the chunk over, and starts an empty one. */
void stream_flush(struct stream *stream);

/* Call this between records. */
static inline void stream_flush_if_full(struct stream *stream)
{
    if (stream->chunk.size >= 256 * 1024)
        stream_flush(stream);
}

/* Returns once all is written. The output stays open, and knows whether a write failed. */
void stream_close(struct stream *stream);

#endif
