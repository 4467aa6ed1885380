/* What a recording holds, and which code it needs and lacks. No flow is decoded. */
#ifndef EXPORT_INVENTORY_H
#define EXPORT_INVENTORY_H

#include "base/buffer.h"
#include "decode/recording.h"

struct inventory_options {
    bool json;
    bool packets; /* count them, which reads the whole trace */
};

bool inventory_write(const struct recording *recording, const struct inventory_options *options,
                     struct buffer *out, struct error *error);

#endif
